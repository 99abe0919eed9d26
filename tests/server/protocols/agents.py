"""The agents behind the MCP and A2A tests."""

from typing import Literal

from pydantic import BaseModel, Field

from consigne import App, Context, Outcome, Viewer

app = App()
ANYONE = ["MEMBER", "REQUESTER"]
SECRET = "account-4711"


@app.authenticate
async def by_cookie(headers, cookies):
    return Viewer(cookies["user"]) if "user" in cookies else None


@app.agent(callers=ANYONE)
async def writer(ctx: Context) -> Outcome:
    """Writes a report in the tone that you choose."""
    await ctx.progress("Drafting", 0.5)
    tone = await ctx.ask("Which tone?", ["Formal", "Casual"])
    report = await ctx.write_file("report.md", f"# {ctx.request} — {tone}")
    await ctx.write_file("chart.png", b"\x89PNG\xff")
    return Outcome.deliverable(f"A {tone} report", files=[report], data={"tone": tone})


@app.agent(callers=ANYONE)
async def echo(ctx: Context) -> Outcome:
    earlier = [turn.text for turn in await ctx.history()] if ctx.in_chat else []
    attached = [f"{file.name}={(await file.read()).decode()}" for file in await ctx.files()]
    return Outcome.synthesis(", ".join([*earlier, ctx.request, *attached]), data=ctx.input)


@app.agent()
async def measurer(ctx: Context) -> Outcome:
    return Outcome.synthesis("Measured", data={"id": 2**53 + 1, "none": None, "ratio": float("inf")})


class Guest(BaseModel):
    name: str


class Booking(BaseModel):
    guest: Guest
    nights: int = Field(gt=0)


class Stay(BaseModel):
    room: Literal["single", "double"]
    floor: int | None = Field(None, ge=0)


@app.agent(input_type=Booking)
async def booker(ctx: Context) -> Outcome:
    stay = await ctx.ask("Which room?", answer_type=Stay)
    companions = await ctx.ask("Who else comes?", answer_type=list[Guest])
    return Outcome.synthesis(f"{ctx.input.guest.name}: {stay.room} with {companions[0].name}")


@app.agent(callers=ANYONE)
async def interviewer(ctx: Context) -> str:
    return f"{await ctx.ask('First name?')} {await ctx.ask('Last name?')}"


@app.agent()
async def manager(ctx: Context) -> str:
    child = await ctx.delegate("writer", ctx.request)
    return (await child.outcome()).summary


@app.agent(callers=ANYONE)
async def waiter(ctx: Context) -> str:
    await ctx.progress("Ready")
    await ctx.wait_for_signal("go")
    await ctx.progress("Going")
    return "Gone"


@app.tool(approval=True)
async def pay(account: str) -> str:
    return "paid"


@app.agent(callers=ANYONE)
async def payer(ctx: Context) -> str:
    return await ctx.call(pay, account=SECRET)


@app.agent(callers=ANYONE)
async def consulter(ctx: Context) -> str:
    return await ctx.ask(f"May {SECRET} have credit?", addressee="group:finance")


@app.agent(callers=ANYONE)
async def breaker(ctx: Context) -> str:
    raise RuntimeError(f"Cannot open {SECRET}")


@app.agent(name="résumé.writer")
async def oddly_named(ctx: Context) -> str:
    return "Found"
