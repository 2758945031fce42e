from sklearn.model_selection import cross_val_score

from support.images import generate_scene
from visword import ViswordClassifier


def test_the_estimator_works_in_cross_validation(solr_client):
    kinds = ["moss", "slate"] * 6
    images = [generate_scene(index, label) for index, label in enumerate(kinds)]
    assert cross_val_score(ViswordClassifier("salient"), images, kinds, cv=2).tolist() == [1, 1]
