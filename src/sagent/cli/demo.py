from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from sagent.cli.shared import has_full_screen, new_app
from sagent.errors import SagentError
lazy from sagent.demo import tour

app = new_app()


@app.command()
def demo(
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Play it unattended, and save a picture (SVG).")
    ] = None,
) -> None:
    """A one-minute tour that needs no key: all is real but the model, in a throw-away folder."""
    if not (picture or has_full_screen()):
        raise SagentError("The tour needs a terminal.", "Run it in one, or give --picture FILE.")
    with tour.sample_shop(0) if picture else tour.sample_shop() as client:
        if picture:
            picture.write_text(asyncio.run(tour.picture(client)))
        else:
            (screen := tour.Tour(client)).run()
            raise typer.Exit(screen.return_code or 0)
