"""Packages and METS files for tests."""

import io
import tarfile
import zipfile
from xml.sax.saxutils import quoteattr


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(files, compression="", **options):
    """A value is a file's bytes, or the type and target of a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", **options) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            info = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                info.type, info.linkname = data
                data = b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def mets(pages, **groups):
    """`pages` are stems with their labels, and each group is a USE with a pattern for its paths.

    The divisions are written backwards, so that only ORDER gives the order.
    """
    files = "".join(
        f'<m:fileGrp USE="{use}">'
        + "".join(
            f'<m:file ID="{use}{n}"><m:FLocat x:href={quoteattr(pattern.format(stem))}/></m:file>\n'
            for n, stem in enumerate(pages)
        )
        + "</m:fileGrp>"
        for use, pattern in groups.items()
    )
    divisions = [
        f'<m:div TYPE="page" ORDER="{n + 1}" ORDERLABEL={quoteattr(label or " - ")}>'
        + "".join(f'<m:fptr FILEID="{use}{n}"/>' for use in groups)
        + "</m:div>\n"
        for n, label in enumerate(pages.values())
    ]
    cover = f'<m:fptr FILEID="{next(iter(groups))}0"/>'
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<m:mets xmlns:m="http://www.loc.gov/METS/" xmlns:x="http://www.w3.org/1999/xlink">\n'
        f"<m:fileSec>{files}</m:fileSec>"
        f'<m:structMap TYPE="LOGICAL"><m:div TYPE="monograph">{cover}</m:div></m:structMap>'
        f'<m:structMap TYPE="PHYSICAL"><m:div>{cover}{"".join(reversed(divisions))}</m:div>'
        "</m:structMap></m:mets>"
    ).encode()


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
