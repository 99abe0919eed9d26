"""Builds the steps with arguments that the `scripted` agent takes. `scripts.py` has the agent."""


def read(name, *, hold=False, **usage):
    """Calls a READ tool, which records the usage and notes `name` in `world.done`.

    With `hold`, the tool then waits until the test sets `world.gates[name]`.
    """
    return ["read", name, usage, hold]


def act(name, *, hold=False, **usage):
    """The same, with an EXTERNAL tool. Under the name "mishap", either tool then raises."""
    return ["act", name, usage, hold]


def linger(how="linger"):
    """Calls a tool that sets `world.entered` and waits for `world.release`. See `LINGERING` for the kinds."""
    return [how]


def use(**usage):
    return ["use", usage]


def ask(question="Go on?", addressee=None):
    return ["ask", question, addressee]


def write(name):
    return ["write", name]


def phase(name, *steps, **reservation):
    return ["phase", name, reservation, steps]


def child(*steps, name="child"):
    return ["child", steps, name]


def both(*branches):
    """Takes each list of steps in a parallel branch."""
    return ["together", [["series", branch] for branch in branches]]


def once_amended(steps, *, before):
    """Takes `steps` if the task has been amended, and `before` otherwise."""
    return ["once amended", steps, before]
