"""The seams between the models and everything that uses them. Nothing here fits."""

from selreport.core.copies import Copies
from selreport.core.family import Family, FreeShape
from selreport.core.inference import Uncertainty, critical, one_sided, two_sided
from selreport.core.learner import Learner, PathLearner, Refits, Remark, fit_size
from selreport.core.model import FittedModel, Step
from selreport.core.outcome import Outcome
from selreport.core.resamples import LeaveOneOut, Resamples
from selreport.core.residuals import Residuals
from selreport.core.response import Response
from selreport.core.sample import Sample
