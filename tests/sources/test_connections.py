"""Where the token travels: pooled connections, TLS, proxies and the environment."""

import base64
import ipaddress
import logging
import select
import socket
import ssl
import time
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cds_service.sources.server import TOO_SLOW, Server, Unreadable
from tests.support.charts import NOW, patient
from tests.support.mock_fhir import AMPLE, MockFhir, Reply, cut_off, drip

CA_VARIABLES = "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    for name in (*CA_VARIABLES, "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Self-signed for 127.0.0.1, with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name, day = x509.Name.from_rfc4514_string("CN=A private CA"), timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, NOW - day, NOW + day)
    signed = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    path.write_bytes(
        signed.public_bytes(pem) + key.private_bytes(pem, pkcs8, serialization.NoEncryption())
    )
    return str(path)


@pytest.fixture
def secure(certificate, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    with MockFhir(context) as server:
        server.replies["Patient/p1"] = patient()
        yield server


@pytest.fixture
def proxy(secure, monkeypatch):
    """Tunnels to the secure server alone, and keeps what passes."""

    def tunnel(handler):
        with socket.create_connection(secure.server_address) as far:
            handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            ends = {far: handler.connection, handler.connection: far}
            while data := (ready := select.select(ends, [], [])[0][0]).recv(2**16):
                proxy.passed += data
                ends[ready].sendall(data)

    with MockFhir() as proxy:
        proxy.passed, proxy.target = b"", f"127.0.0.1:{secure.server_port}"
        proxy.replies[proxy.target] = tunnel
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://us%40er:word@127.0.0.1:{proxy.server_port}")
        yield proxy


def read(base, seconds=AMPLE, token="secret"):
    """Why the Patient could not be read; empty if it could."""
    try:
        Server(base, time.monotonic() + seconds, token).read("Patient", "p1")
    except Unreadable as error:
        return str(error)
    return ""


def test_a_connection_is_kept_even_after_an_error_until_it_has_been_idle(server, monkeypatch):
    for reply in (patient(), Reply(404, body=b""), patient()):
        server.replies["Patient/p1"] = reply
        read(server.base)
    assert (len(server.requests), len(server.connections)) == (3, 1)
    monkeypatch.setattr("cds_service.sources.connections.IDLE_SECONDS", 0)
    assert (read(server.base), len(server.connections)) == ("", 2)


def test_a_pooled_connection_carries_no_earlier_token_or_deadline(secure, skip_ahead):
    assert read(secure.base, 10, "first") == ""
    skip_ahead(11)
    assert read(secure.base, token=None) == ""
    assert [r.headers["Authorization"] for r in secure.requests] == ["Bearer first", None]
    assert len(secure.connections) == 1


@pytest.mark.parametrize("variable", CA_VARIABLES)
def test_a_private_ca_is_trusted_only_when_named(secure, certificate, monkeypatch, variable):
    monkeypatch.delenv("SSL_CERT_FILE")
    assert read(secure.base) == "the server's certificate is not trusted"
    assert (len(secure.connections), secure.requests) == (1, [])
    monkeypatch.setenv(variable, f"{certificate}.missing")
    assert read(secure.base) == "our CA bundle cannot be read"
    monkeypatch.setenv(variable, certificate)
    assert read(secure.base) == ""


def test_a_certificate_for_another_name_is_not_trusted(secure):
    why = read(secure.base.replace("127.0.0.1", "localhost"))
    assert (why, secure.requests) == ("the server's certificate is not trusted", [])


def test_a_drip_inside_tls_ends_at_the_deadline(secure):
    secure.replies["Patient/p1"] = drip(b"HTTP/1.1 200 ")
    assert read(secure.base, 0.3) == TOO_SLOW


def test_plain_http_never_goes_to_a_proxy(server, proxy):
    assert (read(server.base), proxy.connections) == ("", [])


def test_https_goes_through_a_tunnel_that_hides_the_token(secure, proxy):
    assert read(secure.base) == ""
    (asked,), (arrived,) = proxy.requests, secure.requests
    assert base64.b64decode(asked.headers["Proxy-Authorization"].split()[1]) == b"us@er:word"
    assert proxy.passed
    assert b"secret" not in proxy.passed + bytes(asked.headers)
    assert arrived.headers["Authorization"] == "Bearer secret"
    assert "Proxy-Authorization" not in arrived.headers


def test_no_proxy_is_honoured(secure, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    assert (read(secure.base), proxy.connections) == ("", [])


def test_a_proxy_that_drips_ends_at_the_deadline(secure, proxy):
    proxy.replies[proxy.target] = drip(b"HTTP/1.1 200 ")
    assert read(secure.base, 0.3) == TOO_SLOW


def test_a_proxy_of_another_kind_is_named_and_not_passed_by(secure, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"https://127.0.0.1:{proxy.server_port}")
    assert read(secure.base) == "our HTTPS_PROXY is not an http:// address"
    assert secure.connections == proxy.connections == []


def test_netrc_is_not_read(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    read(server.base), read(server.base, token=None)
    assert [r.headers["Authorization"] for r in server.requests] == ["Bearer secret", None]


def test_neither_address_nor_token_reaches_a_log_or_an_error(server, caplog):
    caplog.set_level(logging.DEBUG)
    server.replies["Patient/p1"] = cut_off(b"HTTP/1.1 200 OK\r\nnot a header\r\n\r\n")
    said = read(server.base) + read(server.base, token="secret\nx")
    assert "malformed" in said
    assert "p1" not in said + caplog.text
    assert "secret" not in said + caplog.text
