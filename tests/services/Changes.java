import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.connect.data.Date;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Change events in Debezium's shape, written by Connect's own converter.
 * Each line in is "SCHEMAS OP ID MILLISECONDS FRAUD AMOUNT". Each line out is a key and a value, in hex.
 */
class Changes {
    static final Schema KEY = SchemaBuilder.struct().field("id", Schema.STRING_SCHEMA).build();
    static final Schema SOURCE = SchemaBuilder.struct().field("ts_ms", Schema.INT64_SCHEMA).build();
    static final Schema ROW = SchemaBuilder.struct().optional()
        .field("id", Schema.STRING_SCHEMA).field("fraud", Schema.BOOLEAN_SCHEMA)
        .field("amount", Decimal.schema(2)).field("day", Date.SCHEMA).build();
    static final Schema CHANGE = SchemaBuilder.struct()
        .field("before", ROW).field("after", ROW).field("source", SOURCE).field("op", Schema.STRING_SCHEMA).build();

    public static void main(String[] arguments) {
        var converters = Map.of("true", converter(true), "false", converter(false));
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            String[] given = line.split(" ");
            long millis = Long.parseLong(given[3]);
            Struct row = new Struct(ROW).put("id", given[2]).put("fraud", given[4].equals("1"))
                .put("amount", new BigDecimal(given[5])).put("day", new java.util.Date(millis - millis % 86400000));
            Struct change = new Struct(CHANGE).put(given[1].equals("d") ? "before" : "after", row)
                .put("source", new Struct(SOURCE).put("ts_ms", millis)).put("op", given[1]);
            JsonConverter converter = converters.get(given[0]);
            byte[] key = converter.fromConnectData("t", KEY, new Struct(KEY).put("id", given[2]));
            byte[] value = converter.fromConnectData("t", CHANGE, change);
            System.out.println(HexFormat.of().formatHex(key) + " " + HexFormat.of().formatHex(value));
        });
    }

    static JsonConverter converter(boolean schemas) {
        JsonConverter converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", schemas), false);
        return converter;
    }
}
