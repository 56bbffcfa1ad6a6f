"""Colorectal prognosis: from a table of image features to a patient's risk.

The method follows "A principled machine learning framework improves accuracy of stage II
colorectal cancer prognosis". `fit.py` and `predict.py` are the two jobs, and
`validation/study.py` runs the steps in order.

==========================================================  =================================
Step of the paper                                           File
==========================================================  =================================
Leaving patients out                                        table/cohort.py
The outcome at 5 and 10 years                               outcome.py
The stratified 70/30 split, tested on stage II              validation/outer_split.py
Scaling to zero mean and unit variance                      model/scaling.py
Repeated tenfold cross-validation                           search/folds.py
The numbers of folds, runs and trials                       budget.py
The six classifiers and their search spaces (Table 6)       search/classifiers.py
Tuning with the tree-structured Parzen estimator            search/tpe.py
SFFS and SFBS (Figures 2 and 3, Table 2)                    search/floating_selection.py
Selecting, tuning and keeping the best                      search/run_search.py
ANOVA and Tukey's test (Tables 1 and 3, Figures 1 and 4)    validation/compare_classifiers.py
ROC curves (Figure 5)                                       validation/roc.py
Kaplan-Meier curves and log-rank test (Figures 6 and 7)     validation/survival.py
The comparison with pT stage and differentiation (Table 4)  validation/horizon.py
Drawing the figures                                         report/figures.py
==========================================================  =================================

==========================================================  =================================
Not in the paper                                            File
==========================================================  =================================
Weights for censoring                                       outcome.py
Nested cross-validation                                     validation/outer_split.py
Keeping rows that may be one patient in one fold            validation/row_groups.py
Penalised Cox regression                                    search/cox.py
Absolute risks and their cut-off                            search/final_fit.py
The corrected error over overlapping folds                  search/corrected_error.py
The permutation test                                        validation/permutation.py
Compiled stand-ins for the classifiers                      search/fast/
==========================================================  =================================
"""
