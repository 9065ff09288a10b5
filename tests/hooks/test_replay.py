"""The file in which a machine remembers tokens."""

import os

from cds_service.hooks.replay import TokenMemory


def test_two_services_that_start_together_forget_no_token(tmp_path, monkeypatch):
    file, digest, fstat = tmp_path / "memory", bytes(range(16)), os.fstat

    def overtaken(descriptor):
        monkeypatch.undo()
        found = fstat(descriptor)
        assert TokenMemory(file).add(digest, 0)
        return found

    monkeypatch.setattr(os, "fstat", overtaken)
    assert not TokenMemory(file).add(digest, 0)
