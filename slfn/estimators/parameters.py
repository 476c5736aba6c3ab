"""The estimators' parameters in numpydoc form, for `help()` and for docs/parameters.md.

Defaults are added from the fields that declare them. A field with no entry here gets its one line of help.
"""

from slfn.settings.settings import MAX_HIDDEN, MAX_MEMBERS, MAX_THREADS, MAX_TRIALS

BY_TOPIC = {
    "The model": f"""
algo : {{"auto", "adam", "lbfgs", "elm", "fourier", "ei_elm", "usua", "usa", "a_usa", "wa_usa"}} or object
    The training algorithm. "adam" takes mini-batches, "lbfgs" suits small regressions, and "elm"
    solves the output layer once, on a random hidden layer. So does "fourier", which comes close to
    kernel ridge regression and suits small tables. The others are from Yu and Deng.
    With `algo` and `hidden` both "auto", slfn chooses the whole model: for most tables, an ensemble
    on learned embeddings. Naming either gives one ordinary network. A named algorithm's options are
    nested parameters: `algo__step` is the learning rate, and `algo__decay` the weight decay.
hidden : int from 1 to {MAX_HIDDEN:,}, "auto" or "smallest"
    The number of hidden units, in each member of an ensemble. "smallest" prunes a network to the
    fewest units and columns that score `within` the best.
members : int from 1 to {MAX_MEMBERS} or "auto"
    The size of the ensemble. Each network holds out another fold, and all are averaged into one.
    "auto" is 4 or 8 for the default model, and otherwise 1.
activation : {{"auto", "relu", "tanh", "sigmoid", "sine", "gaussian"}}, str or object
    The hidden units' activation function; "gaussian" makes a radial basis function network.
    "auto" is "relu" for "adam", "tanh" for "lbfgs", "sine" for "fourier", and otherwise "sigmoid".
direct : bool, "auto" or "tested"
    Whether to add direct links: a linear term from the inputs to the outputs, which lets a model
    extrapolate. "tested" adds them only for columns whose trend holds at the edges of their range.
    "auto" is "tested" for the default model, and False once `algo` or `hidden` is named.
monotone : dict or None
    Monotonic constraints, by column: 1 if the output must rise with it, and -1 if it must fall,
    as in {{"age": 1, "discount": -1}}. They need "adam".
output_bias : bool
    Whether the outputs have an intercept.
""",
    "The loss and the metric": """
loss : {"auto", "squared", "cross_entropy", "huber", "quantile", "poisson", "gamma", "tweedie"}, str or object
    The objective. "squared" predicts the mean, and "huber" resists outliers in the target.
    "quantile" predicts the quantile `loss__level`. "poisson" is for counts, "gamma" for positive
    amounts, and "tweedie" for amounts that are often 0. "auto" is "cross_entropy" for "adam" on
    classes, "poisson" with an `exposure`, and otherwise "squared".
metric : str
    The score on held-out rows that decides early stopping and model selection. For classes: "error",
    "log_loss", "brier", "auc", "average_precision", "f1" or "balanced_accuracy". For regression:
    "rmse", "mae", "r2", "poisson_deviance", "gamma_deviance" or "tweedie_deviance". For both: "loss".
    "auto" is "error" for classes, "rmse" under squared error, and otherwise "loss".
offset : str, int or None
    The name or position of a column of X that is added to the output before the link. It is no
    ordinary input, and prediction needs it too.
exposure : str, int or None
    The name or position of a column of X that multiplies the prediction, such as years insured.
    Its logarithm is an offset, so it must be above 0.
class_weight : dict, list of dicts, "balanced" or None
    How much each class counts in training; a list has a dict for each target. "balanced" gives all
    classes the same total weight. Unlike `threshold`, it changes the probabilities.
positive : label or "auto"
    The class that `threshold`, "f1" and "average_precision" are about. "auto" is the rarer of two.
threshold : float above 0 and below 1, or "auto"
    The probability from which the positive class is predicted. "auto" tunes it on held-out rows for
    the metrics "f1" and "balanced_accuracy", and is otherwise 0.5. It may be changed after a fit.
""",
    "Training": f"""
epochs : int of at least 1, or "auto"
    The most epochs to train for. "auto" depends on the algorithm and the number of rows.
patience : int of at least 1, "auto" or None
    Early stopping: end training after this many epochs with no gain on held-out rows, and keep the
    best one. None trains for all the `epochs`. "auto" depends on the algorithm.
ridge : float of at least 0, or "auto"
    The L2 penalty on the output weights. "auto" is chosen by cross-validation; for "adam", which has
    weight decay, it is 0.
tune__trials : int from 0 to {MAX_TRIALS:,}
    The number of trials of a random search over the algorithm's hyperparameters, on validation rows.
    It replaces the algorithm's own short grid search, which 0 keeps.
split__time : str, int, "auto" or None
    The column that orders the rows in time, so that the fit holds out later rows than it trains on.
    "auto" looks for one in a table, and None holds out rows at random.
half_life : float above 0, "auto" or None
    Forgetting, for "elm" on drifting data: the number of rows after which a row counts half.
    "auto" follows whichever half-life has predicted best of late, and None forgets nothing.
solver : {{"cholesky", "qr", "svd", "gram_schmidt"}}, str or object
    The least-squares solver for the output weights. "cholesky" is the fastest, and "qr" suits
    ill-conditioned systems. The other two hold all rows in memory.
init : {{"scaled", "uniform", "rbm", "difference"}}, str or object
    How the hidden layer is initialised: at random, on the inputs' scale; uniformly, as in the papers;
    by a restricted Boltzmann machine; or from differences between rows of different classes.
""",
    "Preprocessing": """
encoding : {"auto", "plain", "piecewise"}
    How numeric columns enter the network. "piecewise" gives each a piecewise-linear embedding, which
    "adam" learns. "plain" only scales them. "auto" is "plain" once `algo` or `hidden` is named.
scaling : {"auto", "standard", "minmax", "none"}
    How inputs and regression targets are scaled. "auto" clips outliers and then standardises, with
    one scale for columns that share a unit. "standard" only standardises, and "minmax" maps each
    input's training range to 0 to 1. Any value but "auto" gives the ordinary network.
target_scale : {"auto", "linear", "log"}
    Whether a positive regression target is learned as its logarithm; predictions are in its own units.
    With "auto", the default model tries the logarithm of a skewed target, and any other is "linear".
subspace : int of at least 1, "auto" or None
    The number of principal components (PCA) to train on; None keeps all the inputs. "auto" reduces
    only wide data, and only where that loses little.
screening : bool or "auto"
    Feature selection for wide or sparse input: whether to reduce it to the columns that matter before
    training. "auto" does so for the default model, where the columns are many for the rows.
image_shape : tuple of two ints, or None
    The height and the width, if each row is a flattened image.
""",
    "Small networks": """
within : float of at least 0 and below 1
    For hidden="smallest": the share by which the metric may fall short of the best width's.
max_bytes : int of at least 1, or None
    Find the most accurate network whose exported constants fit in this many bytes.
bits : {2, 3, 4, 8} or None
    Quantisation-aware training, for "adam": round the weights to this many bits. None keeps floats.
patch : int of at least 1, or None
    For images: each hidden unit reads one square of this side, and not the whole image.
image_side : int of at least 1, or None
    For images: first average each one down to this side.
""",
    "Running": f"""
random_state : int of at least 0, RandomState or None
    The seed of the held-out rows and the initial weights. None draws another for every fit.
threads : int from 1 to {MAX_THREADS:,}, or "auto"
    The number of threads, which does not change the model. "auto" takes the cores that it may use.
dtype : {{"auto", "float32", "float64"}}
    The precision of training. "auto" is float64 for a small fit without a learned embedding.
verbose : int of at least 0
    1 prints a long fit's progress, a line a second at most. 2 prints every trial and epoch.
""",
}
