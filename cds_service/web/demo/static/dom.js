// Building elements. Strings always become text nodes, so chart text is never markup.

export const $ = (id) => document.getElementById(id);

export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const empty = (text) => el("p", { className: "empty" }, text);

export const failure = (title, ...rest) =>
  el("div", { className: "failure", role: "alert" }, el("strong", {}, title), " ", rest);
