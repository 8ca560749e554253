#include "csv.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

csv read_csv(const char* path) {
  static char lines[MAX_ROWS + 1][512];
  static char* cells[MAX_ROWS + 1][MAX_COLUMNS];
  csv table = {-1, 0, cells[0], cells + 1};
  FILE* file = fopen(path, "r");
  if (file == NULL) exit(EXIT_FAILURE);
  for (int i = 0; i <= MAX_ROWS && fgets(lines[i], sizeof lines[i], file) != NULL; ++i) {
    char* cell = lines[i];
    for (table.columns = 0; *cell != '\0' && table.columns < MAX_COLUMNS; ++table.columns) {
      cells[i][table.columns] = cell;
      cell += strcspn(cell, ",\n");
      *cell++ = '\0';
    }
    table.rows = i;
  }
  fclose(file);
  return table;
}

double to_number(const char* cell) { return *cell == '\0' ? NAN : strtod(cell, NULL); }
