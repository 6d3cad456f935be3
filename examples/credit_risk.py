"""Validating a probability-of-default model on simulated loans, with the latest months sealed as a test.

The report is then signed, and the model monitored through a year in which defaults rise.

python examples/credit_risk.py [FOLDER]
"""

import sys
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import selreport as sr

CORE = "defaulted ~ score + log(income) + utilisation"
MODELS = {
    "score only": sr.Model("defaulted ~ score", rationale="The bureau's view alone."),
    "affordability": sr.Model(CORE, rationale="Adds what the application form already asks."),
    "curved": sr.Model(
        f"{CORE} + I(utilisation^2)", rationale="Risk may rise steeply near the credit limit."
    ),
    "regional": sr.Model(f"{CORE} + I(utilisation^2) + region + term", rationale="Everything on file."),
    "scorecard": sr.Model(
        "defaulted ~ woe(score, monotone = TRUE) + woe(income, monotone = TRUE) + woe(utilisation)",
        rationale="Binned, so that a branch can score a loan from a printed table.",
    ),
    # Benchmarks are scored on the same loans and months, and never chosen.
    "incumbent": sr.Scores("pd_in_use", rationale="The scorecard in use today."),
    "boosted": sr.Boosting("defaulted ~ .", depth=2, learning_rate=0.3),
}


def simulate(loans=12_000, seed=1, start="2022-01-01", months=48, downturn=None):
    """From the date `downturn` on, the odds of default are nearly doubled."""
    rng = np.random.default_rng(seed)
    book = pd.DataFrame(
        {
            "opened": np.sort(rng.choice(pd.date_range(start, periods=months, freq="MS"), loans)),
            "score": rng.normal(680, 55, loans).round(),
            "income": rng.lognormal(10.8, 0.45, loans).round(-2),
            "utilisation": rng.beta(1.3, 1.8, loans).round(3),
            "region": rng.choice(["east", "north", "south", "west"], loans),
            "term": rng.choice([36, 60], loans),
        }
    )
    risk = -2.9 - 0.015 * (book.score - 680) - 0.8 * (np.log(book.income) - 10.8)
    risk += 7 * (book.utilisation - 0.3) ** 2
    if downturn:
        risk += 0.6 * (book.opened >= downturn)
    # The incumbent knows nothing of income, or of the curve.
    in_use = -2.2 - 0.013 * (book.score - 680) + 2.2 * (book.utilisation - 0.42)
    book["pd_in_use"] = (1 / (1 + np.exp(-in_use))).round(4)
    return book.assign(defaulted=np.where(rng.logistic(size=loans) < risk, "yes", "no"))


def main(folder):
    loans = simulate()
    folder.mkdir(parents=True, exist_ok=True)
    defense = sr.defend(
        loans,
        MODELS,
        time="opened",
        test_size=0.2,
        choose="scorecard",
        reason="Credit policy asks for a binned scorecard.",
        segments=["region", "term"],
        labels={"score": "bureau score", "utilisation": "credit utilisation", "income": "annual income"},
        title="Probability of default: out-of-time validation",
        purpose="Estimate each new loan's chance of default within a year. The loans are simulated.",
        paper="letter",
        history=folder / "credit-risk.history.jsonl",
    )
    print(f"{defense.selected}: {defense.verdict}. See {defense.save(folder / 'credit-risk.pdf')}")
    return defense, loans


def make_certificate(name):
    """A key and a certificate that vouches for itself, as PEM. In earnest, your organisation issues them."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    holder = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    certificate = x509.CertificateBuilder(
        holder, holder, key.public_key(), x509.random_serial_number(), now, now + timedelta(days=365)
    ).sign(key, hashes.SHA256())
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, certificate.public_bytes(pem)


def sign_off(report):
    """Sign a copy as its preparer. The certificate is kept, for `verify --trust`, and the key is not."""
    signed, public = report.with_stem(f"{report.stem}-signed"), report.with_name("model-development.pem")
    if signed.exists():
        print(f"{signed} is from an earlier run. Move it to sign this one.")
    elif not find_spec("pyhanko"):
        print("To sign the report as well, run: pip install 'selreport[sign]'")
    else:
        private, certificate = make_certificate("Model development (example)")
        public.write_bytes(certificate)
        with TemporaryDirectory() as scratch:
            (key := Path(scratch, "key.pem")).write_bytes(private)
            signature = sr.sign(report, public, key=key, role="Prepared by", out=signed)
        print(f"{signature.role} {signature.name}. See {signed}")
    return signed, public


def monitor_year(report):
    """Each quarter, hold the year's loans so far against the report. The latest month has no outcomes yet."""
    loans = simulate(18_000, seed=2, start="2026-01-01", months=12, downturn="2026-08-01")
    verdicts = []
    for latest in ("2026-03-01", "2026-06-01", "2026-09-01", "2026-12-01"):
        so_far = loans[loans.opened <= latest]
        so_far = so_far.assign(defaulted=so_far.defaulted.where(so_far.opened < latest))
        monitoring = sr.monitor(report, so_far, period="opened")
        verdicts.append(monitoring.verdict)
        print(f"To {latest[:7]}: {' '.join(monitoring.reasons)}")
    print(f"See {monitoring.save(report.with_name('credit-risk-monitoring.pdf'))}")
    return verdicts, so_far


if __name__ == "__main__":
    reports = Path(sys.argv[1] if len(sys.argv) > 1 else "reports")
    main(reports)
    signed, _ = sign_off(reports / "credit-risk.pdf")
    monitor_year(signed if signed.exists() else reports / "credit-risk.pdf")
