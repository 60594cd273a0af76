"""Ask Kafka a question, on connections of its own, and say what to put right if it does not answer."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn, get_ip_port_afi
from aiokafka.errors import KafkaConnectionError, KafkaError, UnsupportedSaslMechanismError
from aiokafka.protocol.metadata import MetadataRequest

from mimawari.errors import Outage

_CONNECT_MS = 5000
_SASL_FAILED = 58


@asynccontextmanager
async def administer(options: dict[str, Any], seconds: float = 15) -> AsyncIterator[Any]:
    """An admin client with the options of `topics.connection`. Any failure, or being late, is an `Outage`."""
    admin = AIOKafkaAdminClient(**options, request_timeout_ms=int(seconds * 1000 / 3))
    try:
        async with asyncio.timeout(seconds):
            try:
                await admin.start()
            except KafkaConnectionError:  # It does not say why.
                await asyncio.gather(*(greet(options, each) for each in options["bootstrap_servers"]))
                raise
            yield admin
    except TimeoutError:
        raise Outage(f"Kafka gave no answer in {seconds:g} s") from None
    except KafkaError as error:
        raise Outage(f"Kafka: {error}") from None
    finally:
        await admin.close()


async def greet(options: dict[str, Any], address: str) -> None:
    """Connect to one broker and sign in, or raise an `Outage` that names the fix."""
    host, port, _ = get_ip_port_afi(address)
    security = {name: value for name, value in options.items() if name != "bootstrap_servers"}
    try:
        link = await create_conn(host, port, request_timeout_ms=_CONNECT_MS, **security)
        try:
            await link.send(MetadataRequest([]))  # A listener that wants a password hangs up only now.
        finally:
            link.close()
    except (OSError, KafkaError) as error:
        raise Outage(f"Kafka at {address} {_trouble(error)}") from None


def _trouble(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"has a certificate that is refused: {error.verify_message.rstrip('.')}. "
            "Set `kafka_ca` to its issuer's certificate, and `kafka` to a name that it holds."
        )
    if isinstance(error, UnsupportedSaslMechanismError):
        return "does not offer that mechanism. Set `kafka_sasl` to one that it does."
    if isinstance(error, KafkaError) and getattr(error, "errno", None) == _SASL_FAILED:
        return "refuses the password. Check `kafka_user`, `kafka_password` and `kafka_sasl`."
    if isinstance(error, KafkaError | ssl.SSLError | ConnectionResetError):
        return "hangs up. Check `kafka_tls`, and whether its listener needs `kafka_user` or `kafka_certificate`."
    return f"cannot be reached: {str(error) or 'no answer'}. Check that it runs, and `kafka` and `kafka_tls`."
