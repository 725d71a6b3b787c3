# kedro run --pipeline predict --params input=FILE[,output=FILE][,model=latest]
input: null
output: data/07_model_output/predictions.csv
model: champion  # or challenger, latest, or a version number
allow_mismatch: false  # true, or columns: score a file that is clearly unlike the training table
