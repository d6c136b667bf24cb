# Marks PTX as version 8.4, which the drivers for CUDA 12.4 take. ptxas then refuses it if it uses anything newer.
file(READ "${INPUT}" ptx)
string(REGEX REPLACE "\n\\.version [0-9.]+" "\n.version 8.4" ptx "${ptx}")
file(WRITE "${OUTPUT}.draft" "${ptx}")
execute_process(COMMAND "${PTXAS}" -arch=sm_75 "${OUTPUT}.draft" -o /dev/null COMMAND_ERROR_IS_FATAL ANY)
file(RENAME "${OUTPUT}.draft" "${OUTPUT}")
