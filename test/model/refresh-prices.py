"""Writes src/model/prices/ from the newest release of genai-prices. Run it with `npm run prices`.

The Python package is used because the one on npm is released less often. The script also saves what the package
charges for some calls, so that prices.test.ts can check our own arithmetic against it.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROVIDERS = ["anthropic", "aws", "azure", "google", "openai", "openrouter"]
BEDROCK_REGIONS = ["", "us.", "eu.", "apac.", "au.", "jp.", "us-gov.", "global."]
RELEASES = ["-20990101", "-2099-01-01", "@20990101", "-009", "-v1:0"]
# This is RELEASE in src/model/prices.ts.
RELEASE = re.compile(r"(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|\d\d-\d{4}|\d\d-\d\d|00\d|latest)|-v\d(?::\d)?)$")

PIP_FLAGS = ["--quiet", "--no-warn-conflicts"]

install = tempfile.TemporaryDirectory()
subprocess.run([sys.executable, "-m", "pip", "install", *PIP_FLAGS, "--target", install.name, "genai-prices"], check=True)
sys.path.insert(0, install.name)

from genai_prices import Usage, __version__, calc_price, data, types

sources = {provider.id: provider for provider in data.providers}


def find_model(provider, name):
    try:
        return calc_price(Usage(), name, provider_id=provider).model
    except LookupError:
        return None


def make_snapshot(provider):
    """The package matches loosely, so `gemini-9-flash-lite` could get the price of `gemini-9-flash`. We keep only the
    names that its rules spell out, and ask it which model each one is."""
    listed = [m for source in [provider, *(sources[provider].fallback_model_providers or [])] for m in sources[source].models]
    found = {}
    for name in dict.fromkeys(name for model in listed for name in list_spellings(model, provider)):
        model = find_model(provider, name)
        if model and " " not in name:
            has_releases = any(find_model(provider, name + release) is model for release in RELEASES)
            found.setdefault(id(model), (model, []))[1].append(name + "*" if has_releases else name)
    rows = []
    for model, names in found.values():
        needed = [name for name in names if strip_release(name) + "*" not in names or strip_release(name) + "*" == name]
        if needed and (rates := list_rates(model)):
            rows.append([" ".join(needed), find_window(model, provider), *rates])
    return rows


def strip_release(name):
    return RELEASE.sub("", name.removesuffix("*"))


def list_spellings(model, provider):
    literals = list_literals(model.match)
    if provider != "aws":
        return [name.lower() for name in [model.id, *literals]]
    bare = re.sub(r"^(regional|global)\.", "", model.id)
    forms = [bare, strip_release(bare), *(name for name in literals if bare.startswith(name))]
    return [region + name for name in forms for region in BEDROCK_REGIONS]


def list_literals(match):
    [(kind, value)] = vars(match).items()
    if kind in ("or_", "and_"):
        return [name for clause in value for name in list_literals(clause)]
    return [] if kind == "regex" else [re.sub(r"[-@]$", "", value)]


def find_window(model, provider):
    """Some models, Gemini Pro among them, have a window only in OpenRouter's row for them."""
    twins = (twin.context_window for twin in sources["openrouter"].models if twin.id == f"{provider}/{model.id}")
    return model.context_window or next(twins, None)


def list_rates(model):
    """Returns None for a model that is not charged for by its input and output tokens alone, such as one for speech."""
    periods = model.prices if isinstance(model.prices, list) else [types.ConditionalPrice(prices=model.prices)]
    rates = []
    for period in periods:
        price = {key: value for key, value in vars(period.prices).items() if value is not None}
        is_by_token = "input_mtok" in price and "output_mtok" in price and "output_reasoning_mtok" not in price
        if isinstance(period.constraint, types.TimeOfDateConstraint) or (price and not is_by_token):
            return None
        base = price.get("input_mtok", 0)
        columns = [base, price.get("output_mtok", 0), price.get("cache_read_mtok", base), price.get("cache_write_mtok", base)]
        starts = {tier.start for column in columns for tier in getattr(column, "tiers", [])}
        day = period.constraint.start_date.isoformat() if period.constraint else ""
        rates += [[day, above, *(get_price(column, above) for column in columns)] for above in sorted({-1, *starts})]
    return rates


def get_price(column, above):
    if isinstance(column, types.TieredPrices):
        column = [column.base, *(tier.price for tier in column.tiers if tier.start <= above)][-1]
    return int(column) if column == int(column) else float(column)


def sample_charges(provider, rows):
    """Prices a call on both sides of each tier and price change, for an even spread of the models that have any."""
    varying = [row for row in rows if len(row) > 3]
    for names, _, *rates in varying[:: len(varying) // 8 + 1] + rows[:: len(rows) // 4]:
        name = re.split(r"[ *]", names)[0]
        for day, above, *_ in rates:
            for tokens in [1000] if above < 0 else [above, above + 1]:
                usage = Usage(input_tokens=tokens, output_tokens=50, cache_read_tokens=80, cache_write_tokens=7)
                when = datetime.fromisoformat(day or "2020-01-01")
                charge = calc_price(usage, name, provider_id=provider, genai_request_timestamp=when).total_price
                yield [provider, name, when.date().isoformat(), tokens, float(charge)]


folder = ROOT / "src/model/prices"
samples = ROOT / "test/model/price-samples.json"
snapshots = {provider: make_snapshot(provider) for provider in PROVIDERS}
for provider, rows in snapshots.items():
    (folder / f"{provider}.json").write_text(json.dumps(rows))
charges = [charge for provider, rows in snapshots.items() for charge in sample_charges(provider, rows)]
samples.write_text(json.dumps({"source": f"genai-prices {__version__}", "charges": charges}))
shutil.copyfile(next(Path(install.name).glob("genai_prices-*/licenses/LICENSE")), folder / "LICENSE")
subprocess.run(["npx", "oxfmt", folder, samples], cwd=ROOT, check=True)
print(f"Wrote {sum(map(len, snapshots.values()))} models from genai-prices {__version__}.")
