"""Says in plain words why a provider could not be reached: its name, its server, its certificate or a proxy."""

import socket
import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from proofmend.core.errors import SetupError
from proofmend.model.protocol import RetryableError

SECONDS_TO_CONNECT = 15


def explain_connection_error(error: BaseException, url: str, address_source: str) -> RetryableError:
    """Return our error for one of httpx2's, or for an SDK's error that one of those has caused."""
    import httpx2

    causes, parts = list(_causes(error)), urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    said = next(filter(None, map(str, reversed(causes))), type(error).__name__).rstrip(".")

    def is_due_to(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if untrusted := next((cause for cause in causes if isinstance(cause, ssl.SSLCertVerificationError)), None):
        reason = f"its certificate is not trusted ({untrusted.verify_message or said})."
        advice = "If your network inspects TLS, name its authority's certificate in SSL_CERT_FILE."
    elif not is_due_to(httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
        reason, advice = f"{said}.", "Try again later."
    elif any(isinstance(cause, ssl.SSLError) and "WRONG_VERSION_NUMBER" in str(cause) for cause in causes):
        reason, advice = "it does not speak TLS.", f"Check {address_source}, which may have to begin with http://."
    elif variable := _proxy_variable(parts.scheme, host):
        verb = "refused it" if is_due_to(httpx2.ProxyError) else "cannot be reached"
        reason, advice = f"the proxy {verb} ({said}).", f"Check {variable}, or add the host to NO_PROXY."
    elif is_due_to(socket.gaierror):
        reason, advice = "no host of that name was found.", f"Check your network, and {address_source}."
    elif is_due_to(httpx2.ConnectTimeout):
        reason = f"it did not answer within {SECONDS_TO_CONNECT} s."
        advice = f"Check {address_source}. If your network needs a proxy, set HTTPS_PROXY."
    else:
        reason = f"nothing answers there. Is the server running there ({address_source})?"
        advice = "Start it, or check the address and your network."
    return RetryableError(f"The connection to {host} failed: {reason}", next_step=advice)


def explain_client_error(error: Exception, model: str, advice: str = "") -> SetupError:
    """Return our error for one in making an HTTP client, which reads the proxy's and the certificates' variables."""
    if isinstance(error, OSError):
        advice = "Check SSL_CERT_FILE and SSL_CERT_DIR."
    elif "proxy" in str(error).lower():
        advice = "Check HTTPS_PROXY and ALL_PROXY."
    return SetupError("bad-provider", f"The client for {model} cannot be set up: {str(error).rstrip('.')}.", advice)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _proxy_variable(scheme: str, host: str) -> str | None:
    proxies = {} if proxy_bypass(host) else getproxies()
    return next((f"{kind.upper()}_PROXY" for kind in (scheme, "all") if kind in proxies), None)
