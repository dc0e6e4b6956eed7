"""The `covercast` command. Each command imports its work late, so that help and usage errors are instant."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import covercast
from covercast.cli import options
from covercast.cli.console import load_libraries, run
from covercast.cli.exits import Exit
from covercast.cli.groups import option, with_groups
from covercast.cli.options import MethodName, listed

WAIT = 120.0
_METHODS = ", ".join(MethodName)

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
        typer.echo(f"covercast {covercast.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


@app.command()
@with_groups
def forecast(
    training: options.Training,
    side: options.SideTables,
    contents: options.Contents,
    to: options.Destinations,
    terms: options.OrderOptions,
    *,
    method: options.Method = MethodName.mscp,
    state: Annotated[Path | None, option(metavar="DIR", help="Keep the model here, for `update`.")] = None,
    overwrite: Annotated[bool, option("--overwrite", help="Discard whatever --state holds.")] = False,
    wait: options.Wait = WAIT,
    verbosity: options.Verbosity,
) -> None:
    """Forecast from a history of sales, and work out orders.

    Columns are found by their usual names, such as unique_id, ds and y, or item, date and sales. Orders
    are written when costs or a service level are given, each as one number or as a table by item.
    With stock, say how often you order: --review-period N, or 0 for a single order.

    \b
    covercast forecast sales.csv --horizon 14 --out forecast.parquet
    covercast forecast sales.csv --horizon 14 --review-period 7 --lead-time 3 --fill-rate 95 --stock stock.csv
    """
    with run("forecast", verbosity) as summary:
        load_libraries()
        from covercast.cli import jobs

        contents.terms = terms.given()
        summary |= jobs.forecast(training, side, method, contents, to, state, wait, overwrite)


@app.command()
@with_groups
def update(
    night: options.Night,
    state: Annotated[Path, option(metavar="DIR", help="The folder that `forecast --state` made.")],
    side: options.SideTables,
    retraining: options.Retraining,
    contents: options.Contents,
    to: options.Destinations,
    *,
    scores: Annotated[
        Path | None, option(metavar="FILE", help="Write the issued forecasts' coverage by date and step here.")
    ] = None,
    terms: options.OrderOptions,
    wait: options.Wait = WAIT,
    verbosity: options.Verbosity,
) -> None:
    """Nightly: add new sales, score past forecasts, forecast again.

    Columns, levels, costs and ways of reading files are remembered from the last run; stock, open orders
    and the names of results are not. Running it twice is harmless. It trains the learner again every four
    weeks, and exits with 6 if coverage has drifted.

    \b
    covercast update new_sales.csv --state state --out forecast.parquet
    """
    with run("update", verbosity) as summary:
        load_libraries()
        from covercast.cli import jobs

        contents.terms, to.scores = terms.given(), scores
        summary |= jobs.update(night, side, state, retraining, contents, to, wait)


@app.command()
@with_groups
def undo(
    state: Annotated[Path, option(metavar="DIR", help="The folder that `forecast --state` made.")],
    *,
    nights: Annotated[int, option(metavar="N", min=1, help="How many runs to go back.", show_default=True)] = 1,
    out: Annotated[
        Path | None,
        option("--out", "-o", metavar="FILE", help="The last forecast, whose orders are then renamed as outdated."),
    ] = None,
    wait: options.Wait = WAIT,
    verbosity: options.Verbosity,
) -> None:
    """Take a wrong night's sales out of the state again.

    The state goes back to before the last run that changed its sales. Issued forecasts and orders are kept.
    """
    with run("undo", verbosity) as summary:
        from covercast.cli.undo import undo

        summary |= undo(state, nights, options.Destinations(out), wait)


@app.command()
@with_groups
def compare(
    training: options.Training,
    methods: Annotated[
        list[str],
        listed(
            *("--methods", "--method"),
            metavar="NAME,...",
            read=lambda name: MethodName(name.lower()),
            takes=_METHODS,
            help=f"Any of {_METHODS}. Scores these, with no ranking."
            "  [default: all but tscqr and enbpi, which train more models]",
        ),
    ],
    levels: options.Levels,
    dynamic: options.Dynamic,
    out: Annotated[
        Path | None, option("--out", "-o", metavar="FILE", help="Write the methods' scores here too.")
    ] = None,
    *,
    verbosity: options.Verbosity,
) -> None:
    """Rank the learner, the default and a naive forecast, and say which method to use."""
    with run("compare", verbosity) as summary:
        load_libraries()
        from covercast.cli.comparison import compare_methods

        training.columns.dynamic = dynamic
        text, found = compare_methods(training, list(map(MethodName, methods)), levels, out)
        summary |= found
        typer.echo(text, err=verbosity.json)


@app.command()
@with_groups
def simulate(
    training: options.TrainingForOrders,
    dynamic: options.Dynamic,
    terms: options.OrderOptions,
    playback: options.Playback,
    *,
    stockouts: options.Stockouts = None,
    method: options.Method = MethodName.mscp,
    verbosity: options.Verbosity,
) -> None:
    """Say what repeat orders would have done over the last dates.

    Each order is made from the sales before it, and stock carries over. The textbook rules play the same dates.
    Any stock given is that at the first review.

    \b
    covercast simulate sales.csv --review-period 7 --lead-time 3 --fill-rate 95
    """
    with run("simulate", verbosity) as summary:
        load_libraries()
        from covercast.cli.simulation import simulate_orders

        training.columns.dynamic = dynamic
        text, found = simulate_orders(training, stockouts, method, terms.given(), playback)
        summary |= found
        typer.echo(text, err=verbosity.json)


@app.command()
@with_groups
def demo(
    report: Annotated[
        Path, option("--report", "--out", metavar="FILE", help="Write the HTML report here.", show_default=True)
    ] = Path("covercast-demo.html"),
    *,
    verbosity: options.Verbosity,
) -> None:
    """Forecast and order for two held-out weeks of grocery sales."""
    with run("demo", verbosity) as summary:
        load_libraries()
        from covercast.cli.demo import run_demo

        text, found = run_demo(report)
        summary |= found
        typer.echo(text, err=verbosity.json)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its code."""
    try:
        code = app(arguments, prog_name="covercast", standalone_mode=False)
    except typer.TyperException as error:
        message = error.format_message()
        typer.echo(f"Error: {' '.join(message.split())} See --help.", err=True)
        code = Exit.USAGE
    sys.exit(int(code or 0))
