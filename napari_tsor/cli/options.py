"""Options that several commands share."""

from typing import Annotated, Any

from typer import Context, Option

Mpp = Annotated[float | None, Option(help="Microns per pixel of slides that state none.")]
ForceMpp = Annotated[bool, Option("--force-mpp", help="Use --mpp whatever a slide states.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
FullPrecision = Annotated[bool, Option("--full-precision", help="Use fp32 throughout.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster: tcp://HOST:PORT.")
]
Specimen = Annotated[
    str | None,
    Option(
        metavar="needle|other",
        help="Only needle biopsies are scored. By default, the tissue's shape decides.",
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in --out.")]


def given_options(context: Context) -> dict[str, Any]:
    """Return the options that were given, by name. Their names are those of the job's settings."""
    return {name: value for name, value in context.params.items() if value not in (None, (), [])}
