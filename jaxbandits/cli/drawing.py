"""The commands that draw from a finished run. Each imports what it needs, as the others do."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jaxbandits.errors import InputError

if TYPE_CHECKING:
    from jaxbandits.analysis.result import Result

Directory = Annotated[
    Path, typer.Argument(metavar="DIR", help="The output folder of a finished run.")
]
Width = Annotated[
    str | None, typer.Option(metavar="SIZE", help="For print: column, page, or a number of inches.")
]
Policies = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL", help="Show this policy. Repeat it for several, in their order."),
]
Measure = Annotated[
    str | None, typer.Option(metavar="NAME", help="regret, or reward in its place.")
]
Maths = Annotated[bool, typer.Option("--maths", help="Typeset $...$ in labels as a formula.")]
Time = Annotated[bool, typer.Option("--time", help="Add a column of running time.")]
Quantiles = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="Draw medians, in bands between these quantiles."),
]


def plot(
    directory: Directory,
    bounds: Annotated[
        bool, typer.Option("--bounds", help="Also draw the theorems' bounds.")
    ] = False,
    width: Width = None,
    policy: Policies = None,
    measure: Measure = None,
    quantiles: Quantiles = None,
    maths: Maths = False,
    animate: Annotated[
        bool, typer.Option("--animate", help="Write a GIF of θ and the confidence ellipse instead.")
    ] = False,
    config: Annotated[
        int | None, typer.Option(help="The row of summary.csv to animate, from 0.")
    ] = None,
    trial: Annotated[int | None, typer.Option(help="The trial to animate. Default: 0.")] = None,
) -> None:
    """Draw the figures that suit what was swept."""
    from jaxbandits.store.folder import FIGURES, Folder

    if animate:
        if bounds or width is not None:
            raise InputError("--bounds and --width do not go with --animate")
        if policy or measure or quantiles:
            raise InputError("--policy, --measure and --quantiles do not go with --animate")
        animation = _shown(directory, maths=maths).animate(config, trial=trial or 0)
        contents = {f"animation_{animation.ellipses.config}_{trial or 0}.gif": animation.gif()}
    elif config is not None or trial is not None:
        raise InputError("--config and --trial need --animate")
    else:
        result = _shown(directory, policy, measure, maths)
        contents = result.plot(bounds=bounds, width=_width(width), quantiles=quantiles).files()
    written = Folder(directory).ledger.write_all(directory / FIGURES, contents)
    print(*written, sep="\n")


def scaling(
    directory: Directory,
    tune: Annotated[
        list[str] | None,
        typer.Option(metavar="SETTING", help="Take this setting's best value at each point."),
    ] = None,
    worst: Annotated[
        list[str] | None,
        typer.Option(metavar="SETTING", help="Take the worst over this setting of the world."),
    ] = None,
    along: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The axis: a swept setting or a measured constant."),
    ] = None,
    width: Width = None,
    policy: Policies = None,
    maths: Maths = False,
) -> None:
    """Fit the exponents of regret in T, P_T or any swept setting, beside the theory's."""
    from jaxbandits.cli import text
    from jaxbandits.store.folder import FIGURES, Folder

    result = _shown(directory, policy, maths=maths)
    fits = result.scaling(tune or (), worst=worst or (), along=along or ())
    figures = fits.plot(width=_width(width))
    (table,) = Folder(directory).write_tables({"scaling": fits.table})
    text.show_scaling(fits)
    Folder(directory).ledger.write_all(directory / FIGURES, figures.files())
    text.note(f"Wrote {table}, and figures in {directory / FIGURES}")
    text.note(f"To bring report.html up to date: jaxbandits report {directory}")


def table(
    directory: Directory,
    policy: Policies = None,
    measure: Measure = None,
    time: Time = False,
    latex: Annotated[
        str | None,
        typer.Option(metavar="WIDTH", help="Print it as LaTeX, for a column or a page."),
    ] = None,
    maths: Maths = False,
) -> None:
    """Print the table of policies by worlds."""
    from jaxbandits.analysis.report import sections
    from jaxbandits.cli import text

    result = _shown(directory, policy, measure, maths)
    if latex is None:
        text.show_section(sections.policies_by_worlds(result.analysis, time))
    else:
        print(result.latex(width=latex, time=time), end="")


def report(
    directory: Directory,
    policy: Policies = None,
    measure: Measure = None,
    quantiles: Quantiles = None,
    time: Time = False,
    maths: Maths = False,
) -> None:
    """Write one self-contained page about a run, and its tables as LaTeX."""
    result = _shown(directory, policy, measure, maths)
    print(result.report(directory, time=time, quantiles=quantiles))


def _shown(
    directory: Path,
    policies: list[str] | None = None,
    measure: str | None = None,
    maths: bool = False,
) -> "Result":
    from jaxbandits.analysis.result import load

    return load(directory).select(policies or None, measure=measure, maths=maths or None)


def _width(text: str | None) -> str | float | None:
    return float(text) if text and re.fullmatch(r"\d+\.?\d*", text) else text
