# The R end of r.py: one quoted piece of code in per line, one reply out per line.
# Arrays travel as doubles through the file named on the command line.

.file <- commandArgs(trailingOnly = TRUE)

.receive <- function(shape) {
  values <- readBin(.file, "double", prod(shape))
  if (length(shape) > 1) dim(values) <- shape
  values
}

.send <- function(values) {
  if (is.data.frame(values)) values <- as.matrix(values)
  stopifnot(is.numeric(values) || is.logical(values))
  shape <- if (is.null(dim(values))) length(values) else dim(values)
  writeBin(as.double(c(length(shape), shape, values)), .file)
}

local({
  cpu_seconds <- function() sum(proc.time()[1:2])
  input <- file("stdin", "r")
  while (length(line <- readLines(input, 1))) {
    sink(stderr()) # Standard output is for replies only.
    reply <- tryCatch(
      {
        start <- cpu_seconds()
        eval(str2expression(str2lang(line)), globalenv())
        paste("ok", cpu_seconds() - start)
      },
      error = function(e) paste("error", gsub("\n", " ", conditionMessage(e)))
    )
    sink()
    writeLines(reply)
    flush(stdout())
  }
})
