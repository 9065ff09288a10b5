"""All the tables, with a site's additions, behind one object."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from cds_service.fhir.datatypes import Coding, Concept
from cds_service.terminology.actions import WorkUp, tests_in
from cds_service.terminology.diagnoses import Diagnoses
from cds_service.terminology.doses import Doses
from cds_service.terminology.drugs import Drugs
from cds_service.terminology.keywords import Keywords
from cds_service.terminology.observations import DAILY, USUAL, Observations
from cds_service.terminology.operations import Operations
from cds_service.terminology.reader import Vocabulary
from cds_service.terminology.site import SiteCodes
from cds_service.terminology.site_checks import check_site
from cds_service.terminology.systems import Systems
from cds_service.terminology.tables import Tables


class Terminology:
    def __init__(
        self,
        tables: Tables,
        site_tables: Sequence[Path],
        code_systems: Mapping[str, str],
        rxnorm: Path | None,
    ) -> None:
        self.tables = tables
        self.systems = Systems(code_systems)
        self.site = SiteCodes(site_tables, self.systems)
        self.vocabulary = vocabulary = Vocabulary(tables, self.systems, self.site)
        self.diagnoses = Diagnoses(vocabulary)
        self.drugs = Drugs(vocabulary, rxnorm)
        self.observations = Observations(vocabulary, USUAL)
        self.operations = Operations(vocabulary)
        if self.site.rows:
            concepts = {*self.diagnoses.concepts, *self.drugs.concepts, *self.operations.concepts}
            concepts |= {
                *self.daily.measures,
                "panel",
                *(test.concept for test in tests_in(tables)),
            }
            check_site(self.site, concepts, {*self.operations.kinds, "operation"}, self.daily)

    @cached_property
    def daily(self) -> Observations:
        """With the vital signs and results that only the daily model reads."""
        return Observations(self.vocabulary, USUAL, DAILY)

    @cached_property
    def doses(self) -> Doses:
        return Doses(self.vocabulary, self.drugs)

    @cached_property
    def work_up(self) -> WorkUp:
        return WorkUp(self.vocabulary, self.daily)

    @cached_property
    def keywords(self) -> Keywords:
        return Keywords(self.tables)

    def load_all(self) -> None:
        """The large tables load on first use; a server loads them before its first call."""
        codings = Coding("rxnorm", "0"), Coding("ndc", "00000-0000"), Coding("atc", "0")
        probe = Concept(codings, "probe")
        self.diagnoses.read(probe)
        self.drugs.product((probe,), (), ())
        self.operations.read((probe,), ())
