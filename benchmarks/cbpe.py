"""NannyML's estimate for the loans, as JSON. `benchmarks.nowcast loans` runs it in another Python."""

import json
import sys

if __name__ == "__main__":
    import nannyml
    import pandas as pd

    rows, names = pd.read_parquet(sys.argv[1]), ["f1", "roc_auc", "average_precision"]
    columns = {"y_pred_proba": "y_pred_proba", "y_pred": "y_pred", "y_true": "repaid"}
    cbpe = nannyml.CBPE(metrics=names, chunk_size=5000, problem_type="classification_binary", **columns)
    later = rows[50_000:].drop(columns="repaid").reset_index(drop=True)
    found = cbpe.fit(rows[:50_000]).estimate(later).filter(period="analysis").to_df()
    print(json.dumps({name: found[name, "value"].tolist() for name in names}))
