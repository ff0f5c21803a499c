from tests.support.cases import assert_same_results, case, float32, tf_model


def test_digamma_of_either_zero():
    assert_same_results(tf_model("Digamma", case(float32([0.0, -0.0]))), "onnx")
