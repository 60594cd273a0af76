"""TLS for our clients. A server's certificate and name are always verified."""

import ssl
from pathlib import Path

from mimawari.errors import MimawariError


def client_context(
    service: str, tls: bool | None, ca: Path | None, certificate: Path | None = None, key: Path | None = None
) -> ssl.SSLContext | None:
    """From the settings that start with `service`. Any file turns TLS on. None stands for plain text."""
    if not (tls or ca or certificate or key):
        return None
    if tls is False:
        raise MimawariError(f"`{service}_tls` is false, but a certificate or key for it is set. Unset one of them.")
    if key and not certificate:
        raise MimawariError(f"`{service}_key` is set without `{service}_certificate`. Set both.")
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise MimawariError(f"`{service}_ca` must name a file of PEM certificates. {ca}: {error.strerror}.") from None
    if certificate:
        try:
            context.load_cert_chain(certificate, key, password="")  # Or OpenSSL would prompt for one.
        except OSError as error:
            raise MimawariError(
                f"`{service}_certificate` and `{service}_key` must name a PEM certificate and its key, with no "
                f"passphrase. {certificate}, {key}: {error.strerror}."
            ) from None
    return context
