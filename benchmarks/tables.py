"""Figures as Markdown."""


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def show(heading, rows):
    print("\n| " + " | ".join(heading) + " |\n|" + "---|" * len(heading))
    for row in rows:
        print("| " + " | ".join(cell if isinstance(cell, str) else figure(cell) for cell in row) + " |", flush=True)
