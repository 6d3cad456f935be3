"""Splits, workers, the evidence matrix, the rule and the expected error."""

from selreport.validation.results import CVResults, HeldOut
from selreport.validation.shortcuts import Shortcuts, affordable
from selreport.validation.units import UnitLosses, Units
from selreport.validation.validator import Validator
