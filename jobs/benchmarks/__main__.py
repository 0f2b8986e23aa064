"""Measure sections of docs/benchmarks.md again, and write the results into the page. Use an idle machine.

    python -m jobs.benchmarks [SECTION ...] [--plink FILE] [--fiuncho FILE] \\
        [--athena FILE] [--athena-grammar FILE] [--gemma FILE] [--plink2 FILE] [--data DIRECTORY]

A section is the output of one module of this package, between two HTML comments in the page.
"""

import argparse
import re
import sys
from pathlib import Path

from jobs.benchmarks.machine import describe_processor
from jobs.benchmarks.timing import run_command

PAGE_PATH = Path(__file__).resolve().parents[2] / "docs" / "benchmarks.md"

# Each section's module and arguments. A word in braces is replaced by the option of that name.
SECTIONS = {
    "yeast": "real_traits yeast --data {data}",
    "prediction": "real_traits prediction --data {data}",
    "calibration": "real_traits calibration --data {data}",
    "scenarios": "real_traits scenarios --data {data} --seed 41",
    "confounding": "confounding --data {data} --seed 41",
    "evolution": "real_traits ablations --data {data}",
    "gemma": "mixed_model_speed --gemma {gemma} --data {data}",
    "peers": "peers --seed 7 --plink {plink} --fiuncho {fiuncho} "
    "--athena {athena} --athena-grammar {athena_grammar}",
    "commands": "commands",
    "kernels": "kernels",
    "anchors": "anchor_speed --plink2 {plink2}",
    "loading": "loading --plink {plink}",
    "large": "large_inputs",
    "mdr": "mdr_speed",
    "scaling": "scaling",
    "power": "power_panel --replicates 10 --arms default",
    "ablations": "power_panel --replicates 10 --seed 4102 "
    "--arms islands classic screen-only unseeded no-migration",
    "classic": "power_panel xor-10 zigzag-10 --replicates 100 --arms classic classic-genn",
    "uniformity": "evidence uniformity",
    "cost": "evidence cost",
    "interactions": "evidence interactions",
    "nulls": "effect_sizes calibration --data {data}",
    "agreement": "effect_sizes gemma --gemma {gemma} --data {data}",
}


def replace_section(page: str, section: str, text: str) -> str:
    """Return the Markdown `page` with `text` as the content of `section`."""
    pattern = rf"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)"
    return re.sub(pattern, lambda _: f"{text.strip()}\n", page, count=1, flags=re.S)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m jobs.benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)"
    )
    parser.add_argument(
        "--print", action="store_true", help="print the results, and leave the page unchanged"
    )
    parser.add_argument("--data", metavar="DIRECTORY", help="public studies")
    for name in ("gemma", "plink", "plink2", "fiuncho", "athena", "athena-grammar"):
        parser.add_argument(f"--{name}", metavar="FILE")
    args = parser.parse_args()
    sections = args.sections or list(SECTIONS)
    for section in sections:
        if section not in SECTIONS:
            parser.error(f'"{section}" is not one of {", ".join(SECTIONS)}')
        for name in re.findall(r"{(\w+)}", SECTIONS[section]):
            if getattr(args, name) is None:
                parser.error(f"the section {section} needs --{name.replace('_', '-')}")
    for section in sections:
        module_name, *arguments = (word.format(**vars(args)) for word in SECTIONS[section].split())
        print("Measuring", section, file=sys.stderr)
        text = run_command([sys.executable, "-m", f"jobs.benchmarks.{module_name}", *arguments])
        if describe_processor() not in text:
            text += f"\nMeasured on {describe_processor()}."
        if args.print:
            print(text)
        else:
            PAGE_PATH.write_text(replace_section(PAGE_PATH.read_text(), section, text))


if __name__ == "__main__":
    main()
