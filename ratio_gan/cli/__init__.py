"""The `ratio-gan` program. A command's module imports the heavy parts only inside its `run`."""

import importlib
import io
import sys
from collections.abc import Sequence
from types import ModuleType

import ratio_gan
from ratio_gan import machine, progress
from ratio_gan.cli import flags, paths, quiet
from ratio_gan.errors import DivergedError, InputError, is_out_of_memory, unknown

COMMANDS = (
    *("inspect", "train", "sample", "project", "evaluate", "audit", "export"),
    *("losses", "sweep", "report"),
    *("fit-ratio", "apply-ratio"),
)


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 0, or 1 if training diverged or the system failed, or 2 for a mistake in the input."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=progress.SPELL_OUT)
    try:
        _dispatch(list(sys.argv[1:] if argv is None else argv))
    except (InputError, FileNotFoundError, PermissionError, NotADirectoryError, FileExistsError) as error:
        return _fail(error, 2)
    except DivergedError as error:
        return _fail(f"{error} The last good checkpoint is kept.", 1)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 141
    except OSError as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return _fail("There is not enough memory. Ask for fewer samples, or a smaller batch, width or image size.", 1)
    return 0


def _dispatch(arguments: list[str]) -> None:
    if not arguments or arguments[0] in (*flags.HELP, "help"):
        print("usage: ratio-gan COMMAND [--flag value ...]\n")
        for name in COMMANDS:
            print(f"  {name.ljust(13)}{_module(name).ABOUT.splitlines()[0]}")
        print("\n`ratio-gan COMMAND --help` lists a command's flags.")
    elif arguments[0] == "--version":
        print(ratio_gan.__version__)
    elif arguments[0] not in COMMANDS:
        raise unknown("command", arguments[0], COMMANDS)
    elif set(arguments) & set(flags.HELP):
        print(flags.help_text(arguments[0], _module(arguments[0])))
    else:
        command = _module(arguments[0])
        options = flags.options_of(command)
        given = flags.parse(options, arguments[1:])
        paths.check(options, given)
        machine.keep_to_quota()
        machine.share_gpu_memory()
        with quiet.frameworks(), quiet.tidy_on_sigterm():
            if plugin := given.pop("plugin", None):
                quiet.import_keras()
                importlib.import_module("ratio_gan.plugins").run(plugin)
            command.run(options(**given), given)


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"ratio_gan.cli.{command.replace('-', '_')}")


def _fail(error: object, status: int) -> int:
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    print(f"ratio-gan: {error}", file=sys.stderr)
    return status
