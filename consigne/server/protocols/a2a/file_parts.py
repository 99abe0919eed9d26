"""Checks the base64 of a message's files before the SDK decodes it.

The SDK skips any character that it does not expect. A `data:` URL, for example, would become a file of garbage.
"""

import base64
from typing import Any

from consigne.resolvers.decoding import from_base64


def standardise_base64(body: Any) -> None:
    """Rewrites each file of a JSON-RPC request in standard base64. Raises a `Refusal` if one is not base64."""
    match body:
        case {"params": {"message": {"parts": [*parts]}}}:
            for part in parts:
                match part:
                    case {"raw": str(text)}:
                        part["raw"] = _standard(text)
                    case {"file": {"bytes": str(text)}}:  # Version 0.3.
                        part["file"]["bytes"] = _standard(text)


def _standard(text: str) -> str:
    return base64.b64encode(from_base64(text, "parts")).decode()
