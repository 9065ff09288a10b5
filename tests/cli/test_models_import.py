"""The models import command."""

import json
import math
import pickle
import random
import struct

import pytest

from cds_service.errors import BadInput
from cds_service.models.catalogue import MOST_BYTES, installed_models, model_bytes
from cds_service.models.importing import imported
from cds_service.terminology.tables import Tables
from tests.support import charts as c
from tests.support.models import (
    KNEE_JSON,
    KNEE_PICKLE,
    WEIGHTS,
    daily_model,
    knee_model,
    step_knee,
)


@pytest.fixture
def site(write):
    return write("site.toml", 'models_dir = "models"\nmodels = ["knee", "preop-logistic"]')


@pytest.fixture
def load(run, site):
    return lambda name, file: run("models", "import", name, file, "--config", site)


@pytest.fixture
def refused(load, write, tmp_path):
    """The message. The installed model must be as it was."""
    load("knee", write("first.json", model_bytes(step_knee())))

    def installed():
        return {path.name: path.read_bytes() for path in (tmp_path / "models").iterdir()}

    def message(name, file, content=None):
        before, result = installed(), load(name, file if content is None else write(file, content))
        assert (result.exit_code, result.stdout) == (2, "") and installed() == before != {}
        assert len(result.stderr) < 600 and "\x1b" not in result.stderr
        return result.stderr

    return message


def test_importing_activates_nothing_and_says_how_to(run, write):
    knee_model()
    site = write("site.toml", "")
    said = run("models", "import", "knee", KNEE_PICKLE, "--config", site).stdout
    assert "knee" not in run("models", "list", "--config", site).stdout
    site.write_text(said.partition("site.toml:\n")[2])
    assert "knee            active " in run("models", "list", "--config", site).stdout
    shown = " ".join(run("models", "show", "knee", "--config", site).stdout.split())
    assert "That cut-off is this service’s own" in shown and "300 trees" in shown


def test_a_replaced_model_can_be_brought_back(load, write, tmp_path):
    first, second = model_bytes(step_knee()), model_bytes(step_knee(seed=2))
    load("knee", write("first.json", first))
    assert "Restart the service" in load("knee", write("second.json", second)).stdout
    assert load("knee", tmp_path / "models/knee.previous").exit_code == 0
    assert json.loads((tmp_path / "models/knee.json").read_text()) == json.loads(first)


def test_a_broken_installed_file_can_be_replaced(load, write, tmp_path):
    (tmp_path / "models").mkdir()
    write("models/knee.json", "{")
    assert load("knee", write("model.json", model_bytes(step_knee()))).exit_code == 0
    assert "knee" in installed_models(tmp_path / "models")


def test_an_unfit_model_is_installed_but_never_over_a_working_one(refused, load, run, site, write):
    unfit = model_bytes(step_knee(patients_with_outcome=30))
    assert "cannot replace the active model" in refused("knee", "model.json", unfit)
    file = write("model.json", model_bytes(daily_model(patients_with_outcome=30)))
    said = load("daily", file).stdout
    assert "unfit" in said and "models =" not in said
    assert "inactive, unfit" in run("models", "list", "--config", site).stdout
    assert "medical device" in " ".join(
        run("models", "show", "daily", "--config", site).stdout.split()
    )


def test_a_second_file_with_the_same_id_is_not_left_to_shadow_it(refused, write, tmp_path):
    write("models/other.json", model_bytes(step_knee()))
    assert "other.json" in refused("knee", "model.json", model_bytes(step_knee(seed=2)))
    with pytest.raises(BadInput, match="both hold"):
        installed_models(tmp_path / "models")


@pytest.mark.parametrize("name", ["../knee", "/tmp/knee", "a/b", "Knee", ".", "knee\n", "x" * 99])
def test_an_id_is_never_a_path(refused, name):
    assert "cannot be a model's id" in refused(name, "weights.csv", WEIGHTS)


def test_what_is_no_model_file(refused, tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    assert "at most 32 MB" in refused("knee", tmp_path / "huge.json")
    assert "no such file" in refused("knee", tmp_path / "absent.json")
    assert "not a file" in refused("knee", tmp_path)
    assert "it is not the knee" in refused("knee", "empty.pkl", b"")
    assert "not a model file" in refused("knee", "metrics.json", {"n": 3})
    for start in ('{"scorer": {"x": ', '{"learner": '):
        assert "deep.json: not " in refused("knee", "deep.json", start + "[" * 200_000)
    assert "not 'daily'" in refused("daily", "model.json", model_bytes(step_knee()))


def tree(model):
    return model["scorer"]["trees"][0]


def chain(depth):
    splits = {"left_up_to": [1] * depth, "missing_left": [0] * depth}
    return {"input": [0, -1] * depth + [-1], "value": [0] * (2 * depth + 1)} | splits


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["inputs"][1].update(name="albumen"), "did you mean 'albumin'"),
        (lambda m: m["inputs"].pop(), "unknown input 'albumin'"),
        (lambda m: m["inputs"].append(m["inputs"][0]), "listed twice"),
        (lambda m: m["inputs"][0].pop("unknown"), "no distribution"),
        (lambda m: m["inputs"][0].update(unknown={"highest": 1e12}), "impossible distribution"),
        (lambda m: m["inputs"][0].update(unknown={"counts": {"nan": 1}}), "not a model file"),
        (lambda m: tree(m).update(value=[0, math.nan, 0]), "not a model file"),
        (lambda m: tree(m).update(value=[0, 1e300, 0]), "not a model file"),
        (lambda m: tree(m).update(input=[-1, 0, -1]), "nothing leads to"),
        (lambda m: tree(m).update(input=[0, 0, -1]), "do not fit together"),
        (lambda m: tree(m).update(input=[2, -1, -1]), "unknown input"),
        (lambda m: tree(m).update(chain(200)), "more than 100 deep"),
        (lambda m: m["scorer"].update(trees=[]), "from 1 to 5,000 trees"),
        (lambda m: m["scorer"].update(trees=[chain(60)] * 900), "too large for a card"),
        (lambda m: m.update(id="../../knee"), "cannot be a model's id"),
        (lambda m: m.update(recipe="surge-ahead"), "does not go with"),
        (lambda m: m.update(name="[Knee](https://example.org)"), "goes on a card"),
        (lambda m: m.update({"\x1b[2J" * 900: 1}), "unknown field"),
        (lambda m: m.pop("fitted"), "what it was fitted on"),
        (lambda m: m["fitted"].update(patients_with_outcome=5000), "do not add up"),
        (lambda m: m.update(ranks_only=True, quantiles=[]), "quantiles"),
    ],
)
def test_a_broken_model_json(refused, change, message):
    change(model := json.loads(model_bytes(step_knee())))
    said = refused("knee", "model.json", model)
    assert "model.json: " in said and message in said


def test_a_daily_input_must_be_one_that_charts_give(refused):
    text = model_bytes(daily_model()).replace(b"heart_rate.max", b"hart_rate.max")
    assert "did you mean 'heart_rate.max_24h'" in refused("daily", "model.json", text)


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_never_run(refused, tmp_path):
    assert "no XGBoost model" in refused("knee", "m.pkl", pickle.dumps(Runs(tmp_path / "ran")))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("offset", "number", "message"),
    [
        (4, 8, "8 inputs, not 7"),
        (136, 2**31 - 1, "cut off or damaged"),
        (173, 2**31 - 1, "from 1 to 5,000 trees"),
        (173, 299, "damaged"),
        (337, 2**31 - 1, "cut off or damaged"),
        (485, 0, "a loop"),
        (497, 0x7FC00000, "no threshold"),
        (497, 0, "not theirs"),
    ],
)
def test_a_damaged_booster(refused, offset, number, message):
    knee_model()
    content = bytearray(KNEE_PICKLE.read_bytes())
    struct.pack_into("<I", content, content.index(b"binary:logistic\x06") - 144 + offset, number)
    assert message in refused("knee", "m.pkl", bytes(content))


def test_any_damage_to_the_pickle_is_a_message_or_harmless(tmp_path):
    knee_model()
    whole, rng, refusals = KNEE_PICKLE.read_bytes(), random.Random(1), 0
    for _ in range(60):
        content = bytearray(whole[: rng.choice([len(whole)] * 5 + [rng.randrange(3000)])])
        for place in rng.choices(range(2500), k=4):
            content[place : place + 1] = rng.randbytes(1)
        (tmp_path / "m.pkl").write_bytes(content)
        try:
            assert len(imported("knee", tmp_path / "m.pkl", Tables()).scorer.trees) == 300
        except BadInput:
            refusals += 1
    assert refusals > 20


def first(learner):
    return learner["gradient_booster"]["model"]["trees"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: first(it)["left_children"].__setitem__(3, 1), "a loop"),
        (lambda it: first(it)["right_children"].__setitem__(0, 10**30), "leads nowhere"),
        (lambda it: first(it)["split_indices"].__setitem__(0, 7), "unknown input"),
        (lambda it: first(it)["split_conditions"].__setitem__(4, 1e300), "<= 1000000000000"),
        (lambda it: first(it)["sum_hessian"].pop(), "do not fit together"),
        (lambda it: first(it)["split_type"].__setitem__(0, 1), "categorical"),
        (lambda it: it["feature_names"].__setitem__(0, "height"), "unknown input 'height'"),
        (lambda it: it["objective"].update(name="reg:squarederror"), "binary:logistic"),
        (lambda it: it["learner_model_param"].update(base_score="nan"), "base score"),
    ],
)
def test_broken_xgboost_json(refused, change, message):
    knee_model()
    change((saved := json.loads(KNEE_JSON.read_text()))["learner"])
    assert message in refused("knee", "m.json", saved)


def test_other_trees_do_not_pass_for_the_papers(load, write, tmp_path):
    knee_model()
    names = (saved := json.loads(KNEE_JSON.read_text()))["learner"]["feature_names"]
    names[2], names[6] = names[6], names[2]
    assert "not the knee paper's trees" in load("knee", write("m.json", saved)).stdout
    model = installed_models(tmp_path / "models")["knee"].spec
    assert (model.scorer.inputs[2], model.validations, model.threshold) == ("depression", (), None)


@pytest.mark.parametrize("crp", [None, 0.0, 2.0])
def test_licensed_weights_as_a_spreadsheet_saves_them(load, assess, write, site, tmp_path, crp):
    saved = "\ufeffOur weights\r\n" + WEIGHTS.translate(str.maketrans(",.-", ";,−")).upper()
    assert load("preop-logistic", write("weights.csv", saved)).exit_code == 0
    answers = {"bmi": 28, "asa_class": 3} | ({} if crp is None else {"crp": crp})
    units = {"bmi": "kg/m2", "crp": "mg/dL"}
    chart = [c.patient(82), c.hypertension(), c.order("total hip replacement"), c.drug("aspirin")]
    chart += [c.stated(name, value, unit=units.get(name)) for name, value in answers.items()]
    (result,) = assess(write("chart.json", c.bundle(*chart)), "--config", site)[0]["models"]
    drugs, common = (math.log(2) - 1.4) / 0.7, -0.2 + 0.05 * (28**2 - 590) / 200 + 0.3
    z = -2.2 + 0.6 + 0.25 * drugs + common
    if crp is not None:
        z = -2.1 + 0.5 + 0.2 * drugs + common + 0.3 * (math.log(crp or 0.01) + 1) / 1.5
    assert (result["probability"], result["ask"]) == (pytest.approx(1 / (1 + math.exp(-z))), [])
    model = installed_models(tmp_path / "models")["preop-logistic"].spec
    assert model.private_weights and b"PIPRA" not in model_bytes(model)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bmi,-0.2", "bmj,-0.2", "row 4: unknown input 'bmj'"),
        ("0.6,0.5", "six,0.5", "row 3: weight must be a number"),
        ("0.6,0.5", "nan,0.5", "row 3: weight must be a number"),
        ("0.6,0.5", ",", "row 3: the weight is empty"),
        ("0.6,0.5,,74,8", "0.6,0.5,,,", "typical patient a risk of 100.0%"),
        ("74,8", "74,0", "row 3: sd must be above 0"),
        ("intercept,-2.2,-2.1,,,\n", "", "needs one row whose input is intercept"),
        (",square", ",", "listed twice"),
        ("log1p", "log", "can be 0"),
        ("crp,,", "crp,0.3,", "for an unknown CRP"),
        ("transform", "transfrom", "did you mean 'transform'"),
        (",sd", ",spread", "unknown column 'spread'"),
        ("input,", "name,", "no header row"),
    ],
)
def test_mistyped_weights(refused, old, new, message):
    assert message in refused("preop-logistic", "weights.csv", WEIGHTS.replace(old, new))
