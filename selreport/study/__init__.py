"""What the analyst asks for: candidates and options."""

from selreport.study.benchmarks import AnyBenchmark, Boosting, Estimator, Scores
from selreport.study.candidates import (
    Candidate,
    ElasticNet,
    Entrant,
    Lasso,
    Model,
    Models,
    Refine,
    Ridge,
    Search,
    name_candidates,
)
from selreport.study.options import Options
from selreport.study.reading import ReadingOptions
