"""The tables that the app speaks from."""

from cds_service.advice.handout import Handout
from cds_service.advice.questions import read_questions
from cds_service.advice.what_if import WhatIfs
from cds_service.terminology.terminology import Terminology


class Interview:
    def __init__(self, terms: Terminology) -> None:
        self.questions = read_questions(terms.tables, terms.observations.measures)
        self.what_ifs = WhatIfs(terms.tables, self.questions)
        self.handout = Handout(terms.tables)
