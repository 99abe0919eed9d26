"""Agents whose tasks are there to be found, counted and steered in bulk."""

from consigne import App, Context, Effect, FollowUp, Outcome, current_call

app = App()
payments = []
broken = set()
"""The requests on which `payer` fails after paying, and for which `look_up` gives a wrong value."""


@app.tool()
async def pay(request: str) -> str:
    payments.append(request)
    return "paid"


@app.tool(effect=Effect.READ)
async def look_up(request: str) -> int:
    return 0 if request in broken else 4


@app.tool(effect=Effect.READ)
async def think(request: str) -> str:
    await current_call().record_prompt([{"role": "user", "text": request}])
    await current_call().record_usage(tokens=100, cost="0.25", model="small")
    await current_call().record_usage(tokens=7, model="large", estimated=True)
    return "thought"


@app.agent()
async def done(ctx: Context) -> Outcome:
    return Outcome.synthesis("Done.", data={"rows": [1, 2]}, follow_ups=[FollowUp("More", "done")])


@app.agent()
async def asker(ctx: Context) -> str:
    return await ctx.ask(f"{ctx.request}?")


@app.agent()
async def parent(ctx: Context) -> str:
    try:
        return (await (await ctx.delegate(asker, "Child")).outcome()).summary
    except Exception:
        return await ctx.call(pay, "after the child")


@app.agent()
async def payer(ctx: Context) -> str:
    await ctx.call(pay, ctx.request)
    return f"{100 / await ctx.call(look_up, ctx.request)} each"


@app.agent()
async def thinker(ctx: Context) -> str:
    await ctx.call(think, ctx.request)
    await ctx.record_usage(tokens=1, cost="0.000000001")
    return await ctx.ask("Enough?")
