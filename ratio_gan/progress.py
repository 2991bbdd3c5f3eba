"""What long work prints: progress bars, and lines above them."""

import codecs
import sys
import unicodedata

from tqdm.auto import tqdm

SPELL_OUT = "ratio_gan.spell_out"  # the `errors` of a stream whose encoding may lack λ or ₁, as a Windows pipe does


def bar(label: str, total: int | None, unit: str, initial: int = 0, leave: bool = False) -> tqdm:
    """A bar on standard error. A passing one appears only if the work is long, and log files get few updates."""
    interval = 0.2 if sys.stderr.isatty() else 15
    delay = 0 if leave else max(1, interval)
    return tqdm(desc=label, total=total, unit=unit, initial=initial, leave=leave, delay=delay, mininterval=interval)


def say(text: str) -> None:
    """Prints above any bar, whatever the encoding of standard output."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    tqdm.write(text.encode(encoding, SPELL_OUT).decode(encoding))


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    letter = error.object[error.start]
    words = unicodedata.name(letter, "").lower().replace("lamda", "lambda").split()
    plain = unicodedata.normalize("NFKD", letter.translate(_SIGNS)).encode("ascii", "ignore").decode()
    return words[-1] if words[:1] == ["greek"] else plain or "?", error.start + 1


_SIGNS = str.maketrans({"−": "-", "‖": "||", "√": "sqrt ", "×": "x", "±": "+/-", "∫": "integral "})
codecs.register_error(SPELL_OUT, _spell_out)
