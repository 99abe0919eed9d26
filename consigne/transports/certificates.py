"""Recognises a connection that failed because the other side's certificate is not trusted."""

import ssl


def is_untrusted(error: BaseException | None) -> bool:
    """Whether the error or one of its causes is a failed certificate check. Another try would then fail too."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
