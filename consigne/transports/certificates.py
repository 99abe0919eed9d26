"""Recognises a connection that failed because the other side's certificate is not trusted."""

import ssl


def is_untrusted(error: BaseException | None) -> bool:
    """Another try would fail in the same way. Clients wrap the TLS error in their own, so this looks at the causes."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
