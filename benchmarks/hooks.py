"""Server CPU per hook call, beside HealthChain: python -m benchmarks.hooks"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import cases, measure, report, servers
from benchmarks.tokens import ALGORITHMS, Signer

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@click.command(context_settings={"show_default": True})
@click.option("--data", default="synthea-2019", help="A set in ../shared/data, or a folder.")
@click.option("--seed", default=1, help="Chooses the charts.")
@click.option("--algorithm", default="RS384", type=click.Choice(ALGORITHMS), help="Of the tokens.")
@click.option("--freeze-peer", is_flag=True, help="Tune the peer beyond its docs: gc.freeze().")
@click.option("--quick", is_flag=True, help="Fewer and shorter rounds, for a rough figure.")
@click.option(
    "--write",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write a request of each hook and size to this folder, and measure nothing.",
)
def main(
    data: str, seed: int, algorithm: str, freeze_peer: bool, quick: bool, write: Path | None
) -> None:
    """Measure server CPU per hook call, beside HealthChain 0.16.1."""
    source = Path(data) if Path(data).is_dir() else DATA / data
    if not source.is_dir():
        raise click.BadParameter(f"{source} is not a folder", param_hint="--data")
    signer = Signer(algorithm)
    with TemporaryDirectory() as scratch, servers.ours(Path(scratch), signer) as ours:
        built = cases.build(source, templates_of(ours, signer), seed, cases.SIZES)
        if write:
            _write(built, write)
            return
        with (
            servers.peer(Path(scratch), "plain", freeze_peer) as plain,
            servers.peer(Path(scratch), "tuned", freeze_peer) as tuned,
            servers.peer(Path(scratch), "typed", freeze_peer) as typed,
        ):
            plan = measure.QUICK if quick else measure.FULL
            samples = measure.run([ours, plain, tuned, typed], built, signer, plan)
        settings = f"{source.name}, seed {seed}, {algorithm}" + (
            ", peer frozen" if freeze_peer else ""
        )
        click.echo(report.markdown(built, samples, ours.worker_rss(), settings))


def templates_of(ours: servers.Server, signer: Signer) -> dict[str, str]:
    url = f"{ours.base}/cds-services"
    with servers.connect() as session:
        reply = session.get(url, headers=signer.headers(url), timeout=servers.TIMEOUT_SECONDS)
    reply.raise_for_status()
    services = reply.json()["services"]
    return {key: query for service in services for key, query in service["prefetch"].items()}


def _write(built: list[cases.Case], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for case in built:
        path = folder / f"{case.hook}-{case.size}.json"
        path.write_bytes(case.body(0))
        click.echo(path)


if __name__ == "__main__":
    main()
