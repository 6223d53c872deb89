"""Opens, routes and reads documents in child processes, because one file can hang MuPDF."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from pagemill.core.blocks import Block, Box
from pagemill.core.capacity import usable_cpus, usable_memory
from pagemill.core.errors import InputError
from pagemill.core.messages import Image
from pagemill.documents.check.types import Checked, CheckMode
from pagemill.documents.placing.types import PageText, PdfFacts, PdfSheet, PlacedPage
from pagemill.documents.process_pool import ProcessPool
from pagemill.documents.protocol import Call
from pagemill.documents.types import DocumentInfo, Prepared, Reading, Reroute, TextLayerMode, View

MEMORY_PER_SLOT = 2**30
"""Room for a quick child and a slow one with the built-in reader's models."""
SLOW_NICENESS = 10


class DocumentPool:
    """Runs every operation on a PDF or image, in two pools of processes.

    The quick pool routes and renders, and so feeds the GPU. The slow pool reads pages on the CPU,
    at a lower priority if the job has an engine.
    Pages count from 0, and a file or page that cannot be read raises
    `InputError`. Use it from one event loop.
    """

    def __init__(
        self,
        *,
        passwords: Sequence[str],
        open_timeout: float,
        render_timeout: float,
        patience: float = 0,
        feeds_engine: bool = False,
        tesseract_languages: Sequence[str] = (),
    ) -> None:
        self.slots = max(1, min(usable_cpus(), usable_memory() // MEMORY_PER_SLOT))
        """How many calls each of the two pools runs at once."""
        self._open_timeout = open_timeout
        self._render_timeout = render_timeout
        self._packs = list(tesseract_languages)
        niceness = SLOW_NICENESS if feeds_engine else 0
        self._quick = ProcessPool(self.slots, passwords, niceness=0, patience=patience)
        self._slow = ProcessPool(self.slots, passwords, niceness=niceness, patience=patience)

    def expect_reading(self) -> None:
        """Say that the slow pool will probably be needed."""
        self._slow.warm_up()

    async def inspect(self, path: Path) -> DocumentInfo:
        """Tell the file's format by its content, and count its pages.

        Raises `NotADocument` if it is neither a PDF nor an image, and is not named like one.
        """
        try:
            call = Call("inspect", path.absolute(), ())
            return cast(DocumentInfo, await self._quick.call(call, self._open_timeout))
        except TimeoutError:
            raise InputError(
                "open-timeout",
                f"Opening the file took more than {self._open_timeout:g} s. "
                "Repair it, or raise --open-timeout.",
            ) from None

    async def check_whole(self, path: Path) -> None:
        """Raise `InputError` if the file is cut short, even where it can be opened."""
        await self._call(self._quick, "check_whole", path)

    async def prepare(
        self, path: Path, page: int, *, text_layer: TextLayerMode, view: View | None
    ) -> Prepared:
        """Route the page. If its image must be read and a view is given, render it too."""
        return cast(
            Prepared, await self._call(self._quick, "prepare", path, page, text_layer, view)
        )

    async def render(self, path: Path, page: int, view: View) -> Prepared:
        """Render the page upright, whatever its route."""
        return cast(Prepared, await self._call(self._quick, "render", path, page, view))

    async def read_layer(
        self, path: Path, page: int, *, has_model: bool, force: bool = False
    ) -> Reading | Reroute:
        """Turn the text layer into blocks. With `force`, the page is never rerouted."""
        arguments = (path, page, has_model, force)
        try:
            answer = await self._call(self._slow, "read_layer", *arguments, True)
        except InputError:
            # The pages nearby are opened to find running heads, and one of them may be at fault.
            answer = await self._call(self._slow, "read_layer", *arguments, False)
        return cast(Reading | Reroute, answer)

    async def read_builtin(
        self, path: Path, page: int, *, keep_layer: bool = False, language: str | None = None
    ) -> Reading:
        """Read the page's image on the CPU.

        Pass `keep_layer=True` after a `Reroute`: a sound text layer then keeps its exact words,
        and only what it lacks, such as the text in pictures, is read from the image. `language`
        is what a catalogue says of the document. It brings in Tesseract's pack, if installed.
        """
        arguments = (path, page, keep_layer, self._packs, language)
        return cast(Reading, await self._call(self._slow, "read_builtin", *arguments))

    async def check(
        self,
        path: Path,
        page: int,
        rotation: int,
        replies: Sequence[Sequence[Block]],
        mode: CheckMode = "sample",
    ) -> Checked:
        """Test replies against the page's image, all on the same evidence.

        `rotation` is that of the `Geometry` which the replies' boxes are fractions of.
        """
        return cast(
            Checked, await self._call(self._slow, "check", path, page, rotation, replies, mode)
        )

    async def place(
        self, path: Path, page: int, text: PageText, *, only_new: bool = False
    ) -> PlacedPage:
        """Find where each word stands. With `only_new`, none if a sound text layer has them."""
        return cast(PlacedPage, await self._call(self._slow, "place", path, page, text, only_new))

    async def extend_pdf(self, out: Path, sheets: Sequence[PdfSheet], facts: PdfFacts) -> None:
        """Add pages to a searchable PDF, in order. The first call creates the file."""
        await self._call(self._slow, "extend_pdf", out, sheets, facts)

    async def plain_text(self, path: Path, page: int) -> str:
        """The page's embedded text if it is sound, and otherwise nothing."""
        return cast(str, await self._call(self._quick, "plain_text", path, page))

    async def crop(self, path: Path, page: int, rotation: int, box: Box) -> Image:
        """A PNG of a box on the page, given the rotation in the page's `Geometry`."""
        return cast(Image, await self._call(self._quick, "crop", path, page, rotation, box))

    async def close(self) -> None:
        await self._quick.close()
        await self._slow.close()

    async def _call(
        self, processes: ProcessPool, operation: str, path: Path, *arguments: Any
    ) -> object:
        try:
            call = Call(operation, path.absolute(), arguments)
            return await processes.call(call, self._render_timeout)
        except TimeoutError:
            raise InputError(
                "render-timeout",
                f"Preparing the page took more than {self._render_timeout:g} s. "
                "Repair the file, or raise --render-timeout.",
            ) from None
