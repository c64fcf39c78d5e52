"""A kernel's TTIR, in the form that the simulator reads."""

from __future__ import annotations

import contextlib
import importlib
import linecache
import os
import re
from typing import Any

LOCATION = re.compile(r'loc\("((?:[^"\\]|\\.)*)":(\d+):')
ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")


def unescaped(text: str) -> str:
    return os.fsdecode(
        ESCAPE.sub(lambda found: b"\\" if found[1] == b"\\" else bytes([int(found[1], 16)]), text.encode())
    )


def escaped(text: str) -> str:
    plain = range(0x20, 0x7F)
    return "".join(
        chr(byte) if byte in plain and byte not in b'"\\' else f"\\{byte:02X}" for byte in os.fsencode(text)
    )


def source_lines(text: str) -> str:
    """The lines of Triton's own library are left out, so that findings show their callers."""
    library = os.path.dirname(str(importlib.import_module("triton.language").__file__)) + os.sep
    places = sorted({(file, int(line)) for file, line in LOCATION.findall(text)})
    return "".join(
        f'#source = "{file}":{line} "{escaped(linecache.getline(unescaped(file), line).strip())}"\n'
        for file, line in places
        if not unescaped(file).startswith(library)
    )


def generic_form(source: Any, target: Any, options: dict[str, Any]) -> str:
    """Triton's cache is no use here: its passes delete loads, and its lines may be those of another file."""
    ir = importlib.import_module("triton._C.libtriton").ir
    compiler = importlib.import_module("triton.compiler.compiler")
    backend = compiler.make_backend(target)
    parsed = backend.parse_options(options)
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    try:
        module = source.make_ir(
            target, parsed, backend.get_codegen_implementation(parsed), backend.get_module_map(), context
        )
    except Exception as error:
        compiler.filter_traceback(error)
        raise
    # MLIR prints its generic form if a module does not verify, as with a block that has no end.
    builder = ir.builder(context)
    unfinished = builder.get_or_insert_function(
        module, "kautopsy.unfinished", builder.get_function_ty([], []), "private", False
    )
    module.push_back(unfinished)
    unfinished.add_entry_block()
    text: str = module.str()
    return text + "\n" + source_lines(text)


def generate(source: Any, target: Any, options: dict[str, Any]) -> str:
    if not hasattr(source, "fn"):
        return ""
    if options.get("debug"):
        return generic_form(source, target, options)
    # The checks want the kernel's own assertions anyway. Those may not compile, if nobody has turned them on.
    options = {**options, "sanitize_overflow": False}
    with contextlib.suppress(Exception):
        return generic_form(source, target, {**options, "debug": True}) + "#assertions = off\n"
    return generic_form(source, target, options)
