import pytest

# Patients, and those among them with dementia.
SETS = {
    "au-core": (99, 0),
    "de-isik": (4, 0),
    "de-mii-kds": (15, 0),
    "ips-connectathon": (38, 1),  # named in Dutch, and found by its code
    "mimic-iv-demo": (100, 7),
    "pacio": (2, 0),
    "synthea-2019": (205, 33),
    "synthea-2021": (31, 5),
    "synthea-bulk-10": (13, 0),
    "uk-nhs-eps": (10, 0),
    "us-core-examples": (4, 0),
}


@pytest.mark.parametrize("name", SETS)
def test_every_public_set_is_read(assess, shared, name):
    # MIMIC's dates are shifted into the next century.
    at = ["--at", "2215-01-01"] if name == "mimic-iv-demo" else []
    lines = assess(shared / "data" / name, "--surgery", "hip replacement", *at)
    demented = [line for line in lines if line["features"]["dementia"]["value"]]
    assert (len(lines), len(demented)) == SETS[name]
