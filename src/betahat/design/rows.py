"""The rows of a fit, wherever they are kept."""

from betahat.design.design import Design
from betahat.design.streaming.stream import Stream

Rows = Design | Stream
