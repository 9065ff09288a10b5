"""The app on the real `serve` command."""

from click.testing import CliRunner
from werkzeug.wrappers import Response

from cds_service.cli import main
from tests.servers.service import Service
from tests.support.ehr import result_of
from tests.web.app.clinic import FRAIL, Clinic, smart_ehr, with_app


def test_any_worker_takes_any_step(tmp_path, store):
    service = Service(tmp_path, store=store)
    with smart_ehr(service.url) as ehr:
        with_app(service, ehr)
        clinic = Clinic(service.url, ehr, service.signer)
        with service.serving(workers=2):
            visit = clinic.visit(clinic.risk())
            for _ in range(30):
                assert "Settled" in visit.do("view", **FRAIL).text("status")
            workers = {event["pid"] for event in service.events() if event.get("route") == "app"}
            assert len(workers) == 2
            held = clinic.authorise()
        with service.serving():
            assert clinic.finish(held).status_code == 200
            visit.do("write")
            assert result_of(clinic.risk())["band"] == "high"
    assert visit.secret not in service.log.read_text()


def test_doctor_checks_the_app(tmp_path):
    def doctor():
        return CliRunner().invoke(main, ["doctor", f"--config={service.config}"]).output

    service = Service(tmp_path)
    with smart_ehr(service.url) as ehr:
        with_app(service, ehr, 'secret_env = "NO_SUCH_SECRET"')
        service.config.write_text("retention_days = 30\n" + service.config.read_text())
        output = doctor()
        assert f"{service.url}/app/launch" in output and f"{service.url}/app/callback" in output
        assert "patient/Observation.cu" in output
        assert "FAIL  secret_env names NO_SUCH_SECRET" in output
        assert "answers are deleted after 30 days" in output
        ehr.intercept = lambda request: Response("{}")
        assert "names no SMART authorisation server" in doctor()
