"""An analysis is drawn as its checks."""

from matplotlib.figure import Figure

from betahat.analysis.analyze import Analysis
from betahat.report.plots import draws


@draws
def plot_analysis(analysis: Analysis) -> Figure:
    return analysis.checks.plot()
