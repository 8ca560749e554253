/* A small table of text with a header. Cells hold no commas or quotes. */
#ifndef CSV_H
#define CSV_H

enum { MAX_ROWS = 500, MAX_COLUMNS = 16 };

typedef struct csv {
  int rows;
  int columns;
  char** names;
  char* (*cells)[MAX_COLUMNS];
} csv;

/* Reads the one table of this program. */
csv read_csv(const char* path);

/* NaN for an empty cell. */
double to_number(const char* cell);

#endif
