"""How often a conditional generator draws the digit that it is asked for.

ratio-gan train --data mnist.npz --conditional --run_dir runs/digits
python -m experiments.conditional_mnist --mnist mnist.npz --model runs/digits
"""

import numpy as np
from absl import app, flags

import ratio_gan as rg
from experiments.digits import Digits

MNIST = flags.DEFINE_string("mnist", None, "An .npz with x_train, y_train, x_test and y_test.", required=True)
MODEL = flags.DEFINE_string("model", None, "A conditional model of its digits.", required=True)
COUNT = 1000  # of each digit


def main(_: list[str]) -> None:
    digits, model = Digits(MNIST.value), rg.load(MODEL.value)
    agreement = [np.mean(digits(model.sample(COUNT, digit, str(digit))) == digit) for digit in range(10)]
    print(f"The classifier ({digits.accuracy:.2%} on the test set) agrees on {np.mean(agreement):.1%} of samples.")
    print("By digit:", *(f"{share:.1%}" for share in agreement))


if __name__ == "__main__":
    app.run(main)
