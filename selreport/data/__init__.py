"""A file or a frame, as one clean table."""

from selreport.data.dates import Times
from selreport.data.numbers import level_name
from selreport.data.table import Columns, Table, open_table
from selreport.data.text import Column
from selreport.data.zones import Zoned, clock
