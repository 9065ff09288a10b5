"""The train and validate commands. Heavy imports wait until one of them runs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cds_service.cli.options import batch_options, config_option

if TYPE_CHECKING:
    from cds_service.models.spec import RecipeId

_RECIPES = "surge-ahead", "knee", "preop-logistic", "daily", "actions"


def _study_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument(
            "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
        ),
        click.option(
            "--out",
            metavar="DIR",
            required=True,
            type=click.Path(path_type=Path),
            help="The folder to write to.",
        ),
        config_option,
        click.option(
            "--labels",
            metavar="METHOD|FILE",
            help="A method of `label`, or a CSV of outcomes. Default: screen; for actions, icd.",
        ),
        click.option(
            "--column",
            "columns",
            metavar="NAME=HEADING",
            multiple=True,
            help="Where a CSV of inputs holds NAME; may be repeated.",
        ),
        click.option("--since", metavar="DATE", help="Only predictions from then on."),
        click.option(
            "--folds",
            default=5,
            show_default=True,
            type=click.IntRange(2, 20),
            help="Into how many parts to deal the patients.",
        ),
        click.option(
            "--repeats",
            default=3,
            show_default=True,
            type=click.IntRange(1, 100),
            help="How often to deal them.",
        ),
        click.option(
            "--split-date",
            metavar="DATE",
            help="Instead of folds: fit before then, and test on later patients.",
        ),
        click.option("--seed", default=0, show_default=True, type=click.IntRange(0, 2**31 - 1)),
        batch_options,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("recipe", metavar="RECIPE", type=click.Choice(_RECIPES))
@_study_options
@click.option(
    "--learner", "only", metavar="ID", multiple=True, help="Try only this learner; may be repeated."
)
def train(recipe: "RecipeId", only: Sequence[str], **options: Any) -> None:
    """Fit a paper's recipe on the site's patients. The model is not activated.

    RECIPE is surge-ahead, knee, preop-logistic, daily or actions. PATH is FHIR, as for assess, or
    one CSV of inputs and outcomes. Writes model.json, metrics.json and report.html.
    """
    from cds_service.study import extra

    extra.require()
    from cds_service.cli.studies import Study, logged
    from cds_service.study.fitting import training
    from cds_service.study.inputs import candidates
    from cds_service.study.report import findings

    learners, study = training.learners_of(recipe, only), Study(**options)
    cohort, plan = study.read(recipe, candidates(recipe, study.site.terms)), study.plan
    trained = training.train(cohort, plan, learners, study.tables, study.workers or 1, logged)
    installed = study.site.models.get(recipe)
    study.write(findings.of_training(trained, cohort, plan, study.tables, installed))


@click.command()
@click.argument("model", metavar="MODEL")
@_study_options
@click.option(
    "--recalibrate",
    is_flag=True,
    help="Also write a model.json whose risks are moved to these patients.",
)
def validate(model: str, recalibrate: bool, **options: Any) -> None:
    """Test a model on the site's patients.

    MODEL is an installed model's id, or a model file. PATH is FHIR, as for assess, or one CSV of
    inputs and outcomes. Writes metrics.json and report.html. The folds are for --recalibrate.
    """
    from cds_service.cli.studies import Study
    from cds_service.study import validation
    from cds_service.study.inputs import described
    from cds_service.study.report import findings

    study = Study(**options)
    spec = study.model_to_validate(model, recalibrate)
    inputs = described(spec.recipe, [one.name for one in spec.inputs], study.site.terms)
    scored, plan = validation.validate(spec, study.read(spec.recipe, inputs)), study.plan
    new = validation.recalibrate(spec, scored, plan, study.tables) if recalibrate else None
    study.write(findings.of_validation(spec, scored, new, plan, study.tables))
