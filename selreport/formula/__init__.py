"""Formulas in the dialect of R and patsy, turned into design matrices without running any of their text."""

from selreport.formula.design import Design, DesignTerm
from selreport.formula.designs import Designs, constant_design
from selreport.formula.model import Formula, parse_formula
from selreport.formula.prediction import apply_blueprint
from selreport.formula.response import LeftSide, Scale
from selreport.formula.syntax import quote
from selreport.formula.terms import Term
from selreport.formula.values import kind_of
