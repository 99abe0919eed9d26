"""Catches an entry of `effects=` that names no tool, and would leave a tool without its `approval` or its `key`.

Tools can appear while an agent runs, and agents can share one table, so an unknown name is not always a mistake. There
are two checks, and a tool that has its own entry trips neither.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from consigne.ai.options import Options
from consigne.ai.tool_names import legal_name

_DIGEST_OR_SEPARATOR = re.compile(r"_[0-9a-f]{6}$|[\W_]")


@dataclass
class DeclaredTools:
    """The names that `effects=` could use for an agent, as far as they are known before it runs."""

    names: set[str] = field(default_factory=set)
    is_complete: bool = False
    """No other can appear. For example, the agent has no MCP server, and no hook that could run another agent."""


def check_before_run(options: Options, declared: DeclaredTools) -> None:
    """If all the tools are known: raises if a safeguard names none of them, and one of them has no entry."""
    if declared.is_complete and (unnamed := sorted(name for name in declared.names if not options.has_entry_for(name))):
        known = set(map(legal_name, declared.names))
        if unknown := [name for name in options.safeguarded_tools if legal_name(name) not in known]:
            raise ValueError(
                f"effects= names {_listed(unknown)}, but the agent has no such tool. These have no entry: "
                f"{_listed(unnamed)}. Correct or remove the name, or give each of them an entry."
            )


def check_before_call(options: Options, known: Collection[str], tool: str, *, is_node: bool = False) -> None:
    """Raises if the tool has no entry, and the name of a safeguard looks like a misspelling of the tool's.

    `known` has the tools that the run has come across. The name of one of those is no misspelling.
    A graph's node is given no prefix, so `handle_refund` may well be one that runs a graph with the node `refund`.
    """
    if options.safeguarded_tools and not options.has_entry_for(tool):
        for name in options.safeguarded_tools:
            lacks_prefix = not is_node and tool.endswith(f"_{name}")
            if name not in known and legal_name(name) not in known and (lacks_prefix or _resembles(name, tool)):
                # An entry would make a node one call, and no approval inside that call would be asked for.
                remedy = f"rename the node {tool!r}" if is_node else f"give {tool!r} an entry of its own"
                raise ValueError(
                    f"effects= names {name!r}, but no such tool is known, so {tool!r} was not run. "
                    f"Correct the name or, if both names are right, {remedy}."
                )


def _resembles(name: str, tool: str) -> bool:
    """Whether `name` differs from `tool` by one letter at most, apart from case and separators.

    For `bank_pay`, that includes `bank_pya`, `bank_pays` and `BankPay`.
    """
    return bool(_less_one_letter(name) & _less_one_letter(tool))


def _less_one_letter(name: str) -> set[str]:
    letters = _DIGEST_OR_SEPARATOR.sub("", name).casefold()
    return {letters[:index] + letters[index + 1 :] for index in range(len(letters) + 1)}


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
