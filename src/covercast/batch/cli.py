"""The `covercast` command. Each command imports its work late, so that help and usage errors are instant."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from covercast.batch import options as o
from covercast.batch.console import run
from covercast.batch.exits import Exit
from covercast.batch.settings import Destinations, Method, Retraining

WAIT = 120.0

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    epilog="Exit codes: 0 done, 1 unexpected error, 2 wrong usage, 3 bad input, 4 bad state folder,"
    " 5 state folder busy, 6 coverage has drifted (results were written), 7 cannot write.",
)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Sales files in; forecast intervals that cover, orders and a report out.

    \b
    covercast demo
    covercast forecast sales.csv --horizon 14 --state state --out forecast.parquet
    covercast update new_sales.csv --state state --out forecast.parquet
    """
    if version:
        from importlib import metadata

        typer.echo(f"covercast {metadata.version('covercast')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


@app.command()
def forecast(
    sales: o.Sales,
    horizon: o.Horizon,
    out: o.Out = None,
    level: o.Levels = None,
    quantiles: o.Quantiles = None,
    report: o.Report = None,
    state: o.NewState = None,
    method: o.MethodName = Method.mscp,
    learner: o.Learner = None,
    freq: o.Freq = None,
    gaps: o.Gaps = o.GapRule.error,
    id_col: o.IdCol = None,
    time_col: o.TimeCol = None,
    target_col: o.TargetCol = None,
    static: o.Static = None,
    future: o.Future = None,
    orders: o.Orders = None,
    costs: o.Costs = None,
    stock: o.Stock = None,
    underage_cost: o.UnderageCost = None,
    overage_cost: o.OverageCost = None,
    service_level: o.ServiceLevel = None,
    lead_time: o.LeadTime = None,
    on_hand: o.OnHand = None,
    on_order: o.OnOrder = None,
    pack_size: o.PackSize = None,
    minimum_order: o.MinimumOrder = None,
    unit_cost: o.UnitCost = None,
    budget: o.Budget = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    dayfirst: o.Dayfirst = None,
    date_format: o.DateFormat = None,
    overwrite: o.Overwrite = False,
    wait: o.Wait = WAIT,
    json: o.Json = False,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
) -> None:
    """Forecast from a history of sales, and work out orders.

    Columns are found by their usual names, such as unique_id, ds and y, or item, date and sales. Orders
    are written when costs or a service level are given, each as one number or as a table by item.

    \b
    covercast forecast sales.csv --horizon 14 --out forecast.parquet
    covercast forecast sales.csv --horizon 14 --service-level 95 --lead-time 7 --stock stock.csv
    """
    given = locals()
    training, request = o.training(given), o.request(given)
    with run("forecast", json, quiet, verbose) as summary:
        from covercast.batch import jobs

        to = Destinations(out, orders, report)
        summary |= jobs.forecast(training, method, request, to, state, wait, overwrite)


@app.command()
def update(
    sales: o.Sales,
    state: o.State,
    out: o.Out = None,
    retrain: o.Retrain = False,
    retrain_every: o.RetrainEvery = None,
    level: o.Levels = None,
    quantiles: o.Quantiles = None,
    report: o.Report = None,
    scores: o.Scores = None,
    future: o.Future = None,
    orders: o.Orders = None,
    costs: o.Costs = None,
    stock: o.Stock = None,
    underage_cost: o.UnderageCost = None,
    overage_cost: o.OverageCost = None,
    service_level: o.ServiceLevel = None,
    lead_time: o.LeadTime = None,
    on_hand: o.OnHand = None,
    on_order: o.OnOrder = None,
    pack_size: o.PackSize = None,
    minimum_order: o.MinimumOrder = None,
    unit_cost: o.UnitCost = None,
    budget: o.Budget = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    dayfirst: o.Dayfirst = None,
    date_format: o.DateFormat = None,
    wait: o.Wait = WAIT,
    json: o.Json = False,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
) -> None:
    """Nightly: add new sales, score past forecasts, forecast again.

    Columns, levels, costs and ways of reading files are remembered from the last run; stock and the names
    of results are not. Running it twice is harmless. It exits with 6 if coverage has drifted.

    \b
    covercast update new_sales.csv --state state --out forecast.parquet --retrain-every 28
    """
    given = locals()
    dialect, request = o.dialect(given), o.request(given)
    with run("update", json, quiet, verbose) as summary:
        from covercast.batch import jobs

        to = Destinations(out, orders, report, scores)
        summary |= jobs.update(sales, state, dialect, Retraining(retrain, retrain_every), request, to, wait)


@app.command()
def compare(
    sales: o.Sales,
    horizon: o.Horizon,
    methods: o.Methods = None,
    level: o.Levels = None,
    out: o.Table = None,
    learner: o.Learner = None,
    freq: o.Freq = None,
    gaps: o.Gaps = o.GapRule.error,
    id_col: o.IdCol = None,
    time_col: o.TimeCol = None,
    target_col: o.TargetCol = None,
    static: o.Static = None,
    dynamic: o.Dynamic = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    dayfirst: o.Dayfirst = None,
    date_format: o.DateFormat = None,
    json: o.Json = False,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
) -> None:
    """Say which method to use on this data, scored out of sample."""
    training, chosen, levels = o.training(locals()), o.methods(methods), o.numbers(level, "--level")
    with run("compare", json, quiet, verbose) as summary:
        from covercast.batch.comparison import compare_methods

        text, found = compare_methods(training, chosen, levels, out)
        summary |= found
        typer.echo(text, err=json)


@app.command()
def demo(
    report: o.DemoReport = Path("covercast-demo.html"),
    json: o.Json = False,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
) -> None:
    """Forecast and order for two held-out weeks of grocery sales."""
    with run("demo", json, quiet, verbose) as summary:
        from covercast.batch.demo import run_demo

        text, found = run_demo(report)
        summary |= found
        typer.echo(text, err=json)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its code."""
    try:
        code = app(arguments, prog_name="covercast", standalone_mode=False)
    except typer.TyperException as error:
        message = error.format_message()
        typer.echo(f"Error: {' '.join(message.split())} See --help.", err=True)
        code = Exit.USAGE
    sys.exit(int(code or 0))
