"""All the tables, with a site's additions, behind one object."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cds_service.fhir.datatypes import Coding, Concept
from cds_service.terminology.diagnoses import Diagnoses
from cds_service.terminology.drugs import Drugs
from cds_service.terminology.observations import Observations
from cds_service.terminology.operations import Operations
from cds_service.terminology.reader import Vocabulary
from cds_service.terminology.site import SiteCodes
from cds_service.terminology.systems import Systems
from cds_service.terminology.tables import Tables


class Terminology:
    def __init__(
        self, tables: Tables, site_tables: Sequence[Path], code_systems: Mapping[str, str]
    ) -> None:
        systems = Systems(code_systems)
        self.site = SiteCodes(site_tables, systems)
        vocabulary = Vocabulary(tables, systems, self.site)
        self.diagnoses = Diagnoses(vocabulary)
        self.drugs = Drugs(vocabulary)
        self.observations = Observations(vocabulary)
        self.operations = Operations(vocabulary)
        if site_tables:
            self.site.check(
                self.diagnoses.concepts
                | self.drugs.concepts
                | self.observations.measures.keys()
                | self.operations.concepts
            )

    def load_all(self) -> None:
        """The large tables load on first use; a server loads them before its first call."""
        probe = Concept((Coding("rxnorm", "0"),), "probe")
        self.diagnoses.read(probe)
        self.drugs.product((probe,), ())
        self.operations.read((probe,), ())
