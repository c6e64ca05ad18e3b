import betahat as bh


def test_effects_and_predictions_name_the_class_or_the_quantile():
    election = bh.example("election")
    votes = bh.glm("vote ~ age", election)
    assert "Effects on the probability that vote is Dole" in str(votes.effects())
    assert "the probability that vote is Dole along age" in str(votes.predictions("age"))
    incomes = bh.quantile_regression("income ~ age", election, quantile=0.25)
    assert "Effects on the 0.25 quantile of income" in str(incomes.effects())
