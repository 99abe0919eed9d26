"""Chases overdue invoices: one approved reminder each, a week for the payment, then an escalation and a report."""

import asyncio
import csv
import os
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent

import consigne.ai
from consigne import App, Context, Declined, Effect, Outcome, Verification, WaitExpired, current_call

app = App()
writer = Agent(name="writer", instructions="Write the body of a short, courteous payment reminder. Add no facts.")


class Invoice(BaseModel):
    number: str
    customer: str
    email: str
    amount: Decimal
    due: date
    paid: bool


def office(folder: str) -> Path:
    """Folders stand in for the mail server, the ticket system and the shared drive."""
    path = Path(os.environ.get("CHASER_OFFICE", "office"), folder)
    path.mkdir(parents=True, exist_ok=True)
    return path


@app.tool(effect=Effect.READ, source="crm")
def overdue_invoices() -> list[Invoice]:
    with Path(__file__).with_name("crm.csv").open(encoding="utf-8-sig", newline="") as crm:
        invoices = [Invoice.model_validate(row) for row in csv.DictReader(crm)]
    return [invoice for invoice in invoices if not invoice.paid and invoice.due < date.today()]


def reminder_was_sent(to: str, subject: str, body: str) -> Verification:
    """After a crash in mid-send, the sent folder tells what happened."""
    name = f"{current_call().key}.txt"
    return Verification(True, name) if (office("sent") / name).exists() else Verification(False)


@app.tool(source="mail", approval=True, probe=reminder_was_sent)
def send_reminder(to: str, subject: str, body: str) -> str:
    message = office("sent") / f"{current_call().key}.txt"
    message.write_text(f"To: {to}\nSubject: {subject}\n\n{body}\n", encoding="utf-8")
    return message.name


@app.tool(effect=Effect.IDEMPOTENT, source="tickets")
def escalate(invoice: Invoice) -> None:
    (office("tickets") / f"{current_call().key}.json").write_text(invoice.model_dump_json(), encoding="utf-8")


@app.transport(name="drive", effect=Effect.IDEMPOTENT)
async def drive(file, to: str | None) -> str:
    copy = office("drive") / f"{file.id}.md"
    await asyncio.to_thread(copy.write_bytes, await file.read())
    return copy.name


async def draft(ctx: Context, invoice: Invoice) -> str:
    facts = f"Invoice {invoice.number} to {invoice.customer}, for {invoice.amount}, was due on {invoice.due}."
    if model := os.environ.get("CHASER_MODEL"):
        return (await consigne.ai.run(ctx, writer, facts, model=model)).output
    return f"{facts} Please arrange its payment."


async def chase(ctx: Context, invoice: Invoice) -> str:
    # With this key, each invoice gets one reminder, even if a later version of this code rewords it.
    send_once = send_reminder.options(key=f"remind:{invoice.number}")
    body = await draft(ctx, invoice)
    try:
        await ctx.call(send_once, to=invoice.email, subject=f"Invoice {invoice.number} is overdue", body=body)
    except Declined as refusal:
        return f"not reminded ({refusal.note})"
    await ctx.progress(f"Reminded {invoice.customer} of {invoice.number}")
    try:
        await ctx.wait_for_signal(f"paid:{invoice.number}", timeout=timedelta(days=7))
    except WaitExpired:
        await ctx.call(escalate, invoice=invoice)
        return "escalated"
    return "paid"


@app.agent()
async def invoice_chaser(ctx: Context) -> Outcome:
    """Reminds customers of overdue invoices, and escalates those still unpaid a week later."""
    invoices = await ctx.call(overdue_invoices)
    results = await asyncio.gather(*(chase(ctx, invoice) for invoice in invoices))
    lines = [f"- {i.number}, {i.customer}, {i.amount}: {result}\n" for i, result in zip(invoices, results, strict=True)]
    report = await ctx.write_file("report.md", "# Overdue invoices\n\n" + "".join(lines))
    return Outcome.deliverable(f"{results.count('paid')} of {len(invoices)} overdue invoices are paid.", files=[report])
